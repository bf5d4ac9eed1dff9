// Libraries that are opened at run time. A list macro of X(name, parameters...) rows describes the functions,
// which all return an int.
#ifndef DOTPTX_SUPPORT_LIBRARY_H
#define DOTPTX_SUPPORT_LIBRARY_H

#include <dlfcn.h>

// A member of a struct.
#define DECLARE_FUNCTION(name, ...) int (*(name))(__VA_ARGS__);
// Fills that member of `api` from `library`, and clears `complete` if it is not there.
#define LOAD_FUNCTION(name, ...)                                                                             \
  complete &= (api->name = (int (*)(__VA_ARGS__))dlsym(library, #name)) != NULL;

// It is never closed: NVIDIA's libraries leave threads and exit handlers behind.
static inline void *library_open(const char *path) {
  return dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
}

#endif
