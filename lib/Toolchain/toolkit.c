#include "Toolchain/toolkit.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct {
  const char *name, *variable;
  const char *folder; // Under the root of a CUDA toolkit.
  int access;
} tools[TOOL_COUNT] = {
    [TOOL_PTXAS] = {"ptxas", "DOTPTX_PTXAS", "bin", X_OK},
    [TOOL_FATBINARY] = {"fatbinary", "DOTPTX_FATBINARY", "bin", X_OK},
    [TOOL_LIBDEVICE] = {"libdevice.10.bc", "DOTPTX_LIBDEVICE", "nvvm/libdevice", R_OK},
};

// The items of a variable that lists paths with colons between.
static Paths list_variable(Arena *arena, const char *name) {
  Paths items = {0};
  const char *value = getenv(name);
  char *rest = value ? arena_format(arena, "%s", value) : NULL;
  for (const char *item; (item = strsep(&rest, ":"));)
    if (*item)
      PUSH(arena, items, item);
  return items;
}

static void consider(Toolkit *toolkit, Tool tool, const char *path) {
  Paths *copies = &toolkit->copies[tool];
  char resolved[PATH_MAX];
  if (access(path, tools[tool].access) != 0 || !realpath(path, resolved))
    return;
  for (size_t i = 0; i < copies->count; i++)
    if (strcmp(copies->at[i], resolved) == 0)
      return;
  PUSH(toolkit->arena, *copies, arena_format(toolkit->arena, "%s", resolved));
}

static void consider_root(Toolkit *toolkit, Tool tool, const char *root) {
  consider(toolkit, tool,
           arena_format(toolkit->arena, "%s/%s/%s", root, tools[tool].folder, tools[tool].name));
}

// The folder above the program or shared library that holds this code.
static const char *install_prefix(Arena *arena) {
  Dl_info info;
  struct link_map *object = NULL;
  dladdr1(tools, &info, (void **)&object, RTLD_DL_LINKMAP);
  char path[PATH_MAX];
  if (!realpath(object && *object->l_name ? object->l_name : "/proc/self/exe", path))
    return "";
  return arena_format(arena, "%s/../", arena_string(arena, path, (size_t)(strrchr(path, '/') - path)));
}

static void search(Toolkit *toolkit, Tool tool) {
  Arena *arena = toolkit->arena;
  Paths chosen = list_variable(arena, tools[tool].variable);
  for (size_t i = 0; i < chosen.count; i++)
    consider(toolkit, tool, chosen.at[i]);
  if (chosen.count)
    return;

  // Set-up's own copies. CUDA 12 comes first because its cubins load under more drivers.
  const char *prefix = install_prefix(arena);
  consider_root(toolkit, tool, arena_format(arena, "%slibexec/dotptx/cuda-12", prefix));
  consider_root(toolkit, tool, arena_format(arena, "%slibexec/dotptx/cuda-13", prefix));

  Paths path = list_variable(arena, "PATH");
  for (size_t i = 0; i < path.count; i++) {
    consider(toolkit, tool, arena_format(arena, "%s/%s", path.at[i], tools[tool].name));
    consider_root(toolkit, tool, arena_format(arena, "%s/..", path.at[i]));
  }
  static const char *const root_variables[] = {"CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX"};
  for (size_t i = 0; i < COUNT_OF(root_variables); i++) {
    const char *root = getenv(root_variables[i]);
    if (root && *root)
      consider_root(toolkit, tool, root);
  }
  glob_t roots = {0};
  if (glob("{/usr/local/cuda*,/opt/cuda*,/usr/lib/cuda}", GLOB_BRACE, NULL, &roots) == 0)
    for (size_t i = 0; i < roots.gl_pathc; i++)
      consider_root(toolkit, tool, roots.gl_pathv[i]);
  globfree(&roots);
}

Paths toolkit_find(Toolkit *toolkit, Tool tool) {
  if (!toolkit->copies[tool].count)
    search(toolkit, tool);
  return toolkit->copies[tool];
}

const char *toolkit_missing(Arena *arena, Tool tool) {
  const char *name = tools[tool].name, *variable = tools[tool].variable, *chosen = getenv(variable);
  if (chosen && *chosen)
    return arena_format(arena, "cannot find %s: %s is set to '%s'", name, variable, chosen);
  return arena_format(arena,
                      "cannot find %s beside dotptx, on PATH or in a CUDA toolkit; run `make` in dotptx's "
                      "source to fetch it, or set %s to its path",
                      name, variable);
}

const char *toolkit_fingerprint(Arena *arena, const char *path) {
  struct stat status = {0};
  stat(path, &status);
  return arena_format(arena, "%s %lld %lld.%ld", path, (long long)status.st_size,
                      (long long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

static ToolRun failed_run(Arena *arena, const char *action, const char *path, int error) {
  return (ToolRun){.log = arena_format(arena, "cannot %s %s: %s", action, path, strerror(error))};
}

static ToolRun spawn(Arena *arena, const char *const *words, const char *folder) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    return failed_run(arena, "run", words[0], errno);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  posix_spawn_file_actions_addchdir_np(&actions, folder);
  pid_t child;
  int error = posix_spawn(&child, words[0], &actions, NULL, (char *const *)words, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  Bytes log = {.data = ""};
  file_read_descriptor(arena, ends[0], &log);
  close(ends[0]);
  if (error)
    return failed_run(arena, "run", words[0], error);

  int status = 0; // It stays so in a host process that ignores SIGCHLD; the output file then tells.
  while (waitpid(child, &status, 0) < 0 && errno == EINTR)
    ;
  if (WIFSIGNALED(status))
    return (ToolRun){.log = arena_format(arena, "%sstopped by signal %d", log.data, WTERMSIG(status))};
  return (ToolRun){.succeeded = status == 0, .log = log.data};
}

ToolRun toolkit_run(Arena *arena, const char *const *words, const ToolInput *inputs, size_t input_count,
                    const char *output) {
  const char *temporary = getenv("TMPDIR");
  if (!temporary || access(temporary, W_OK) != 0)
    temporary = "/tmp";
  char *folder = arena_format(arena, "%s/dotptx-XXXXXX", temporary);
  if (!mkdtemp(folder))
    return failed_run(arena, "make a folder in", temporary, errno);

  int error = 0;
  for (size_t i = 0; i < input_count && !error; i++)
    error = file_write(arena, arena_format(arena, "%s/%s", folder, inputs[i].name), inputs[i].bytes);
  ToolRun run = error ? failed_run(arena, "write to", folder, error) : spawn(arena, words, folder);
  if (output) {
    const char *path = arena_format(arena, "%s/%s", folder, output);
    if (run.succeeded && file_read(arena, path, &run.output) != 0)
      run = (ToolRun){.log = arena_format(arena, "%sit wrote no output", run.log)};
    unlink(path);
  }
  for (size_t i = 0; i < input_count; i++)
    unlink(arena_format(arena, "%s/%s", folder, inputs[i].name));
  rmdir(folder);
  return run;
}
