// Libraries that are opened at run time. A list macro of X(name, parameters...) rows describes the functions,
// which all return an int.
#ifndef DOTPTX_SUPPORT_LIBRARY_H
#define DOTPTX_SUPPORT_LIBRARY_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct {
  void *handle;       // NULL if it cannot be loaded.
  const char *prefix; // Of the names of its functions.
  bool is_complete;   // It has every function that was looked for.
} Library;

// A member of a struct, and its initialiser from the variable `library`.
#define DECLARE_FUNCTION(name, ...) int (*(name))(__VA_ARGS__);
#define LOAD_FUNCTION(name, ...) .name = (int (*)(__VA_ARGS__))library_find(&library, #name),

// It is never closed: NVIDIA's libraries leave threads and exit handlers behind.
static inline Library library_open(const char *path, const char *prefix) {
  return (Library){dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE), prefix, true};
}

static inline void *library_find(Library *library, const char *name) {
  char symbol[128];
  (void)snprintf(symbol, sizeof symbol, "%s%s", library->prefix, name);
  void *function = library->handle ? dlsym(library->handle, symbol) : NULL;
  library->is_complete &= function != NULL;
  return function;
}

#endif
