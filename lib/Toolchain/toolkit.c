#include "Toolchain/toolkit.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef enum { PROGRAM, LIBRARY, DATA } ToolKind;

static const struct {
  const char *name, *variable;
  ToolKind kind;
  const char *files; // A pattern.
  const char *wheel;
} tools[TOOL_COUNT] = {
    [TOOL_PTXAS] = {"ptxas", "DOTPTX_PTXAS", PROGRAM, "ptxas{,-blackwell}", "nvidia-cuda-nvcc"},
    [TOOL_NVLINK] = {"nvlink", "DOTPTX_NVLINK", PROGRAM, "nvlink", "nvidia-cuda-nvcc"},
    [TOOL_FATBINARY] = {"fatbinary", "DOTPTX_FATBINARY", PROGRAM, "fatbinary", "nvidia-cuda-nvcc"},
    [TOOL_LIBDEVICE] = {"libdevice", "DOTPTX_LIBDEVICE", DATA, "libdevice.10.bc", "nvidia-cuda-nvcc-cu12"},
    [TOOL_NVJITLINK] = {"nvJitLink", "DOTPTX_NVJITLINK", LIBRARY, "libnvJitLink.so{,.??}",
                        "nvidia-nvjitlink"},
    [TOOL_NVPTXCOMPILER] = {"nvptxcompiler", "DOTPTX_NVPTXCOMPILER", LIBRARY, "libnvptxcompiler.so{,.??}",
                            NULL},
    [TOOL_NVFATBIN] = {"nvFatbin", "DOTPTX_NVFATBIN", LIBRARY, "libnvfatbin.so{,.??}", "nvidia-nvfatbin"},
};

// Where each kind lies under a root. The root may also be the folder itself.
static const char *const folders[] = {[PROGRAM] = "{bin/,}",
                                      [LIBRARY] = "{lib64/,lib/,lib/{x86_64,aarch64}-linux-gnu/,}",
                                      [DATA] = "{nvvm/libdevice/,lib/}"};

static Strings list_variable(Arena *arena, const char *name) {
  Strings items = {0};
  char *rest = copy_string(arena, getenv(name));
  for (const char *item; (item = strsep(&rest, ":"));)
    if (*item)
      PUSH(arena, items, item);
  return items;
}

// Adds what matches a pattern under a folder, whose own name is taken literally.
static void add_matches(Arena *arena, Strings *paths, const char *folder, const char *pattern) {
  if (access(folder, X_OK) != 0)
    return;
  Text escaped = {.arena = arena};
  for (const char *at = folder; *at; at++) {
    text_append(&escaped, "\\", strchr("\\*?[]{},", *at) != NULL);
    text_append(&escaped, at, 1);
  }
  text_printf(&escaped, "/%s", pattern);
  glob_t found = {0};
  if (glob(escaped.chars, GLOB_BRACE, NULL, &found) == 0)
    for (size_t i = 0; i < found.gl_pathc; i++)
      PUSH(arena, *paths, copy_string(arena, found.gl_pathv[i]));
  globfree(&found);
}

static void add_variable(Arena *arena, Strings *paths, const char *name, const char *suffix) {
  Strings items = list_variable(arena, name);
  FOR_EACH (item, items)
    if (*item == '/' || !*suffix) // The current folder, which PATH may name, holds no toolkit.
      PUSH(arena, *paths, arena_format(arena, "%s%s", item, suffix));
}

// The folder above that of the program or shared library which holds this code.
static const char *install_prefix(Arena *arena) {
  Dl_info info;
  struct link_map *object = NULL;
  dladdr1(tools, &info, (void **)&object, RTLD_DL_LINKMAP);
  char path[PATH_MAX];
  if (!realpath(object && *object->l_name ? object->l_name : "/proc/self/exe", path))
    return "/";
  return arena_format(arena, "%.*s/..", (int)(strrchr(path, '/') - path), path);
}

static void add_wheels(Arena *arena, Strings *roots, const char *prefix) {
  Strings sites = {0}, environments = {0};
  PUSH(arena, sites, arena_format(arena, "%s/..", prefix)); // dotptx's own wheel lies beside the others.
  add_variable(arena, &sites, "PYTHONPATH", "");
  add_variable(arena, &environments, "VIRTUAL_ENV", "");
  add_variable(arena, &environments, "CONDA_PREFIX", "");
  add_variable(arena, &environments, "HOME", "/.local");
  Strings path = list_variable(arena, "PATH");
  FOR_EACH (folder, path)
    if (*folder == '/' && access(arena_format(arena, "%s/pip", folder), F_OK) == 0)
      PUSH(arena, environments, arena_format(arena, "%s/..", folder));
  FOR_EACH (environment, environments)
    add_matches(arena, &sites, environment, "lib/python3*/{site,dist}-packages");
  FOR_EACH (site, sites) {
    add_matches(arena, roots, site, "nvidia/{cuda_nvcc,nvjitlink,nvfatbin,cu[1-9][0-9]}");
    add_matches(arena, roots, site, "triton/backends/nvidia");
  }
}

static const char *explicit_roots(const Toolkit *toolkit) {
  const char *roots = toolkit->cuda_path ? toolkit->cuda_path : getenv("DOTPTX_CUDA_PATH");
  return roots && *roots ? roots : NULL;
}

enum {
  STEP_CHOSEN_FILES,
  STEP_CHOSEN_ROOTS,
  STEP_HOMES,
  STEP_SET_UP,
  STEP_PATHS,
  STEP_WHEELS,
  STEP_USUAL,
  STEPS
};

static Strings roots_of_step(Arena *arena, const Toolkit *toolkit, ToolKind kind, size_t step) {
  static const char *const homes[] = {"CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"};
  Strings roots = {0};
  switch (step) {
  case STEP_CHOSEN_ROOTS: return split_list(arena, explicit_roots(toolkit), ':');
  case STEP_HOMES:
    for (size_t i = 0; i < COUNT_OF(homes); i++)
      add_variable(arena, &roots, homes[i], "");
    break;
  case STEP_SET_UP: // CUDA 12 sorts first, and its cubins load under more drivers.
    add_matches(arena, &roots, install_prefix(arena), "libexec/dotptx/*");
    break;
  case STEP_PATHS:
    add_variable(arena, &roots, kind == LIBRARY ? "LD_LIBRARY_PATH" : "PATH", "/.");
    if (kind != PROGRAM)
      add_variable(arena, &roots, "PATH", "/..");
    break;
  case STEP_WHEELS: add_wheels(arena, &roots, install_prefix(arena)); break;
  case STEP_USUAL:
    add_variable(arena, &roots, "CONDA_PREFIX", "");
    add_matches(arena, &roots, "/", "{usr/local/cuda*,opt/cuda*,usr/lib/cuda}");
    break;
  }
  return roots;
}

static void consider(Toolkit *toolkit, Tool tool, const char *path) {
  Strings *copies = &toolkit->copies[tool];
  char resolved[PATH_MAX];
  struct stat status;
  if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
      access(path, tools[tool].kind == PROGRAM ? X_OK : R_OK) != 0 || !realpath(path, resolved))
    return;
  FOR_EACH (copy, *copies)
    if (strcmp(copy, resolved) == 0)
      return;
  PUSH(&toolkit->arena, *copies, copy_string(&toolkit->arena, resolved));
}

// Returns the next step. What the user has chosen ends the search.
static size_t take_step(Toolkit *toolkit, Tool tool, size_t step) {
  Arena arena = {0};
  Strings candidates = step == STEP_CHOSEN_FILES ? list_variable(&arena, tools[tool].variable) : (Strings){0};
  Strings roots = roots_of_step(&arena, toolkit, tools[tool].kind, step);
  bool is_last = step <= STEP_CHOSEN_ROOTS && (candidates.count || roots.count);
  const char *pattern = arena_format(&arena, "%s%s", folders[tools[tool].kind], tools[tool].files);
  FOR_EACH (root, roots)
    add_matches(&arena, &candidates, root, pattern);
  FOR_EACH (candidate, candidates)
    consider(toolkit, tool, candidate);
  arena_free(&arena);
  return is_last ? STEPS : step + 1;
}

static Strings search_up_to(Toolkit *toolkit, Tool tool, size_t index) {
  pthread_mutex_lock(&toolkit->mutex);
  size_t *step = &toolkit->steps_taken[tool];
  if (!toolkit->copies[tool].count)
    *step = 0; // It may have been installed since.
  while (toolkit->copies[tool].count <= index && *step < STEPS)
    *step = take_step(toolkit, tool, *step);
  Strings copies = toolkit->copies[tool];
  pthread_mutex_unlock(&toolkit->mutex);
  return copies;
}

const char *toolkit_at(Toolkit *toolkit, Tool tool, size_t index) {
  Strings copies = search_up_to(toolkit, tool, index);
  return index < copies.count ? copies.at[index] : NULL;
}

Strings toolkit_find(Toolkit *toolkit, Tool tool) { return search_up_to(toolkit, tool, SIZE_MAX); }

void toolkit_free(Toolkit *toolkit) { arena_free(&toolkit->arena); }

bool toolkit_is_chosen(Tool tool) {
  const char *chosen = getenv(tools[tool].variable);
  return chosen && *chosen;
}

const char *toolkit_missing(Arena *arena, const Toolkit *toolkit, Tool tool) {
  const char *name = tools[tool].name, *variable = tools[tool].variable, *wheel = tools[tool].wheel;
  if (toolkit_is_chosen(tool))
    return arena_format(arena, "cannot find %s: %s is set to '%s'", name, variable, getenv(variable));
  if (explicit_roots(toolkit))
    return arena_format(arena, "cannot find %s in '%s'", name, explicit_roots(toolkit));
  if (!wheel)
    return arena_format(
        arena,
        "cannot find %s as a shared library; link NVIDIA's static one into one, and set %s to its path", name,
        variable);
  return arena_format(arena,
                      "cannot find %s; install a CUDA toolkit or `pip install %s`, or set %s to its path",
                      name, wheel, variable);
}

const char *toolkit_fingerprint(Arena *arena, const char *path) {
  struct stat status = {0};
  stat(path, &status);
  return arena_format(arena, "%s %lld %lld.%ld", path, (long long)status.st_size,
                      (long long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}
