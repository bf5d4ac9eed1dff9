// The caller's options for assembling.
#include "Toolchain/assemble.h"

static bool is_reserved(const char *flag) {
  static const char *const reserved[] = {
      "h", "help",        "V",    "version",  "list-arch", "arch-ls",      "list-version", "version-ls",
      "o", "output-file", "arch", "gpu-name", "c",         "compile-only", "optf",         "options-file"};
  const char *name = flag + strspn(flag, "-");
  for (size_t i = 0; i < COUNT_OF(reserved) && name != flag; i++)
    if (has_prefix(name, reserved[i]) && strcspn(name, "= ") == strlen(reserved[i]))
      return true;
  return false;
}

dotptx_error *assembler_options_copy(Arena *arena, const dotptx_assembler_options *given,
                                     dotptx_assembler_options *out) {
  dotptx_error *error = READ_OPTIONS(dotptx_assembler_options, out, given);
  if (error)
    return error;
  const char **flags = NEW(arena, const char *, out->flag_count);
  for (size_t i = 0; i < out->flag_count; i++) {
    if (!out->flags || !(flags[i] = copy_string(arena, out->flags[i])))
      return error_new(DOTPTX_BAD_INPUT, "a flag for ptxas is NULL");
    if (is_reserved(flags[i]))
      return error_new(DOTPTX_BAD_FLAG,
                       "the flag '%s' cannot be passed on to ptxas, whose target and files dotptx chooses",
                       flags[i]);
  }
  Strings names = split_list(arena, out->providers, ',');
  if (out->providers && !names.count)
    return error_new(DOTPTX_BAD_INPUT, "the list of providers is empty");
  FOR_EACH (name, names)
    if (!provider_kind_named(name))
      return error_new(DOTPTX_BAD_INPUT,
                       "unknown provider '%s'; they are ptxas, nvptxcompiler, nvjitlink and driver", name);
  out->flags = flags;
  out->providers = copy_string(arena, out->providers);
  out->preferred_ptxas = copy_string(arena, out->preferred_ptxas);
  return NULL;
}
