// NVIDIA does not document the layout of a fat binary. This is what fatbinary and nvFatbin of CUDA 12 and 13
// write.
#include "Cuda/image.h"

#include "Cuda/ptx_text.h"
#include "Support/encoding.h"
#include "Support/library.h"
#include "Support/map.h"

static const uint32_t fatbin_magic = 0xba55ed50;

typedef struct {
  uint32_t magic;
  uint16_t version, header_bytes;
  uint64_t entries_bytes;
} FatbinHeader;

typedef struct {
  uint16_t kind, version;
  uint32_t header_bytes;
  uint64_t payload_bytes; // With padding.
  uint32_t compressed_bytes, options_offset;
  uint16_t minor_version, major_version;
  uint32_t number; // Of the target.
  uint32_t name_offset, name_bytes;
  uint64_t flags, reserved, full_bytes;
} FatbinEntry;

enum { KIND_PTX = 1, KIND_CUBIN = 2 };
enum { FLAG_LZ4 = 1 << 13, FLAG_ZSTD = 1 << 15, FLAG_SUFFIX_A = 1 << 20, FLAG_SUFFIX_F = 1 << 21 };

static const char cut_short[] = "the fat binary is damaged or cut short";

bool is_fatbin(Bytes file) {
  return file.size >= sizeof fatbin_magic && memcmp(file.data, &fatbin_magic, sizeof fatbin_magic) == 0;
}

// Several kernels in one image each have their own.
static void attach_launch_data(Arena *arena, Image *image, const Map *kernels, Bytes text) {
  LaunchData *data = NEW(arena, LaunchData, 1);
  if (!launch_data_read(arena, text, data))
    return;
  // Somebody's PTX keeps its own target beside the cubin that was made of it for a later GPU.
  Arch described = arch_parse(data->info.target->name);
  bool is_related = !ptx_refusal(described, image->arch) ||
                    (image->kind == DOTPTX_IMAGE_PTX && !ptx_refusal(image->arch, described));
  dotptx_image_kernel *kernel = map_find(kernels, data->info.name, strlen(data->info.name));
  if (kernel && is_related)
    kernel->launch = &data->info;
}

static Map kernels_by_name(Arena *arena, const Image *image) {
  Map map = {.arena = arena};
  FOR_EACH_AT (kernel, image->kernels)
    *map_slot(&map, kernel->name, strlen(kernel->name)) = kernel;
  return map;
}

// The cubin's own target counts, because nothing checks the suffix in a fat binary's label.
static const char *read_cubin(Arena *arena, Image *image) {
  Cubin cubin;
  const char *problem = cubin_read(arena, image->code, &cubin);
  if (problem)
    return problem;
  if (cubin.arch.suffix || image->arch.suffix != 'f')
    image->arch.suffix = cubin.arch.suffix;
  image->arch.number = cubin.arch.number;
  image->is_relocatable = cubin.is_relocatable;
  image->kernels = cubin.kernels;
  Map kernels = kernels_by_name(arena, image);
  size_t unread = image->code.size; // Symbols may overlap, and must not make the work grow past the file.
  FOR_EACH_AT (variable, cubin.variables) {
    if (has_prefix(variable->name, LAUNCH_DATA_PREFIX) && variable->value.size <= unread) {
      unread -= variable->value.size;
      attach_launch_data(arena, image, &kernels, variable->value);
    }
  }
  return NULL;
}

static const char *read_ptx(Arena *arena, Image *image) {
  image->code.size = strlen(image->code.data);
  PtxOutline outline = ptx_outline(arena, image->code.data);
  if (!outline.version || !outline.target.number)
    return "its PTX has no .version or no .target";
  image->arch = outline.target;
  image->ptx_version = outline.version;
  FOR_EACH (name, outline.kernels)
    PUSH(arena, image->kernels, (dotptx_image_kernel){.name = name});
  Map kernels = kernels_by_name(arena, image);
  const char *at = image->code.data;
  for (Bytes text; (text = ptx_next_launch_data(arena, &at)).size;)
    attach_launch_data(arena, image, &kernels, text);
  return NULL;
}

static const char *read_code(Arena *arena, Image *image) {
  if (!image->code.data)
    return NULL;
  return image->kind == DOTPTX_IMAGE_CUBIN ? read_cubin(arena, image) : read_ptx(arena, image);
}

// dotptx compresses nothing itself, so it does not link these libraries.
static bool decompress(Arena *arena, Bytes packed, bool is_zstd, Image *image) {
  Library library = library_open(is_zstd ? "libzstd.so.1" : "liblz4.so.1", "");
  void *function = library_find(&library, is_zstd ? "ZSTD_decompress" : "LZ4_decompress_safe");
  if (!function)
    return true;
  size_t size = image->full_size;
  image->code = (Bytes){arena_alloc(arena, size + 1), size};
  if (is_zstd)
    return ((size_t (*)(void *, size_t, const void *, size_t))function)(image->code.data, size, packed.data,
                                                                        packed.size) <= size;
  return ((int (*)(const char *, char *, int, int))function)(packed.data, image->code.data, (int)packed.size,
                                                             (int)size) >= 0;
}

static Arch arch_of(const FatbinEntry *entry) {
  char suffix = entry->flags & FLAG_SUFFIX_A ? 'a' : entry->flags & FLAG_SUFFIX_F ? 'f' : 0;
  return (Arch){(int)(entry->number & 0xffff), suffix};
}

static const char *read_entry(Arena *arena, const FatbinEntry *entry, Bytes payload, size_t *room,
                              Image *image) {
  bool is_ptx = entry->kind == KIND_PTX, is_cubin = entry->kind == KIND_CUBIN;
  *image = (Image){.kind = is_ptx     ? DOTPTX_IMAGE_PTX
                           : is_cubin ? DOTPTX_IMAGE_CUBIN
                                      : DOTPTX_IMAGE_OTHER,
                   .arch = arch_of(entry),
                   .ptx_version = is_ptx ? 10U * entry->major_version + entry->minor_version : 0,
                   .is_compressed = entry->flags & (FLAG_LZ4 | FLAG_ZSTD)};
  image->full_size = image->is_compressed ? entry->full_bytes : payload.size;
  if (image->kind == DOTPTX_IMAGE_OTHER)
    return NULL;
  if (image->full_size > *room)
    return arena_format(arena, "its images are larger than the limit of %d MiB",
                        DOTPTX_MAX_BINARY_BYTES >> 20);
  *room -= image->full_size;
  if (!image->is_compressed)
    image->code = bytes_copy(arena, payload);
  else if (entry->compressed_bytes > payload.size ||
           !decompress(arena, (Bytes){payload.data, entry->compressed_bytes}, entry->flags & FLAG_ZSTD,
                       image))
    return cut_short;
  return read_code(arena, image);
}

static const char *read_fatbin(Arena *arena, Bytes file, ImageFile *out) {
  FatbinHeader header;
  if (file.size < sizeof header)
    return cut_short;
  memcpy(&header, file.data, sizeof header);
  if (header.header_bytes < sizeof header || !bytes_hold(file, header.header_bytes, header.entries_bytes))
    return cut_short;
  file.size = header.header_bytes + header.entries_bytes;
  size_t room = DOTPTX_MAX_BINARY_BYTES;
  for (size_t at = header.header_bytes; at < file.size;) {
    FatbinEntry entry;
    if (!bytes_hold(file, at, sizeof entry))
      return cut_short;
    memcpy(&entry, file.data + at, sizeof entry);
    at += entry.header_bytes;
    if (entry.header_bytes < sizeof entry || !bytes_hold(file, at, entry.payload_bytes))
      return cut_short;
    Image image;
    const char *problem =
        read_entry(arena, &entry, (Bytes){file.data + at, entry.payload_bytes}, &room, &image);
    if (problem)
      return problem;
    PUSH(arena, out->images, image);
    at += entry.payload_bytes;
  }
  return NULL;
}

const char *images_read(Arena *arena, Bytes file, ImageFile *out) {
  if (file.size > DOTPTX_MAX_BINARY_BYTES)
    return arena_format(arena, "it is larger than the limit of %d MiB", DOTPTX_MAX_BINARY_BYTES >> 20);
  *out = (ImageFile){.format = is_fatbin(file) ? "fatbin" : is_elf(file) ? "cubin" : "ptx"};
  if (is_fatbin(file))
    return read_fatbin(arena, file, out);
  Image image = {.kind = is_elf(file) ? DOTPTX_IMAGE_CUBIN : DOTPTX_IMAGE_PTX, .full_size = file.size};
  const char *problem = NULL;
  if (is_elf(file))
    image.code = bytes_copy(arena, file);
  else if ((problem = text_decode(arena, file, &image.code)))
    return problem;
  if ((problem = read_code(arena, &image)))
    return is_elf(file) ? problem : "it is not a cubin, a fat binary or PTX";
  PUSH(arena, out->images, image);
  return NULL;
}
