// What glibc has gained since 2.28, as far as LLVM's archives, the C++ library and our own objects use it.
// They were all compiled with newer headers. With this, the wheel links against 2.28, and the linker names
// whatever else is missing.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

char __libc_single_threaded = 0; // So the C++ library always counts references atomically.

// On both our machines, the kernel's struct stat is glibc's.
#define DEFINE_STATS(suffix)                                                                                 \
  int fstatat##suffix(int folder, const char *path, void *status, int flags) {                               \
    return (int)syscall(SYS_newfstatat, folder, path, status, flags);                                        \
  }                                                                                                          \
  int stat##suffix(const char *path, void *status) { return fstatat(AT_FDCWD, path, status, 0); }            \
  int lstat##suffix(const char *path, void *status) {                                                        \
    return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);                                             \
  }                                                                                                          \
  int fstat##suffix(int file, void *status) { return (int)syscall(SYS_fstat, file, status); }
DEFINE_STATS()
DEFINE_STATS(64)

uint32_t arc4random(void) {
  uint32_t bits;
  if (getentropy(&bits, sizeof bits))
    __builtin_trap();
  return bits;
}

#if __GLIBC_PREREQ(2, 33)
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
struct mallinfo2 mallinfo2(void) {
  return (struct mallinfo2){.uordblks = (unsigned)mallinfo().uordblks}; // All that LLVM reads.
}
#endif

#if __GLIBC_PREREQ(2, 35)
typedef struct {
  uintptr_t address;
  void *frames;
} FrameSearch;

static int find_frames(struct dl_phdr_info *object, size_t size, void *context) {
  (void)size;
  FrameSearch *search = context;
  int holds = 0;
  search->frames = NULL;
  for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
    uintptr_t start = object->dlpi_addr + part->p_vaddr;
    holds |= part->p_type == PT_LOAD && search->address - start < part->p_memsz;
    if (part->p_type == PT_GNU_EH_FRAME)
      search->frames = (void *)start;
  }
  return holds;
}

// The unwinder asks this where the frames of some code are described.
int _dl_find_object(void *address, struct dl_find_object *found) {
  FrameSearch search = {.address = (uintptr_t)address};
  int is_known = dl_iterate_phdr(find_frames, &search);
  *found = (struct dl_find_object){.dlfo_eh_frame = search.frames};
  return is_known ? 0 : -1;
}
#endif

// From 2.38 the headers rename these, to versions that also read "0b".
#define DEFINE_PARSER(type, name)                                                                            \
  type older_##name(const char *, char **, int) __asm__(#name);                                              \
  type __isoc23_##name(const char *text, char **end, int base) { return older_##name(text, end, base); }
DEFINE_PARSER(long, strtol)
DEFINE_PARSER(long long, strtoll)
DEFINE_PARSER(unsigned long, strtoul)
DEFINE_PARSER(unsigned long long, strtoull)

int __isoc99_vsscanf(const char *text, const char *format, va_list arguments);
int __isoc23_sscanf(const char *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int count = __isoc99_vsscanf(text, format, arguments);
  va_end(arguments);
  return count;
}
