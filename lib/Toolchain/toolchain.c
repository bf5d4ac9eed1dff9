#include "Toolchain/toolchain.h"

#include "Toolchain/log.h"

void toolchain_warn(const Toolchain *toolchain, const char *message) {
  const DiskCache *listener = &toolchain->cache.disk;
  if (listener->warn)
    listener->warn(listener->warn_context, message);
}

void toolchain_free(Toolchain *toolchain) {
  toolkit_free(&toolchain->toolkit);
  cache_free(&toolchain->cache);
}

// That a tool does not know a target is as lasting as its output, and spares later processes from starting
// it.
static Keep worth_of(const Run *run) {
  if (run->end != RUN_REFUSED)
    return run->end == RUN_SUCCEEDED ? KEEP_ON_DISK : KEEP_NOTHING;
  switch (log_classify(run->log).kind) {
  case DOTPTX_ASSEMBLER_MISMATCH: return KEEP_ON_DISK;
  case DOTPTX_ASSEMBLER_CRASHED:
  case DOTPTX_TOOLCHAIN: return KEEP_NOTHING;
  default: return KEEP_IN_MEMORY;
  }
}

Run toolchain_cached_run(Toolchain *toolchain, Arena *arena, const CacheKey *key,
                         Run (*work)(Arena *arena, const void *context), const void *context) {
  enum { FIELD_LOG, FIELD_OUTPUT, FIELDS }; // A refusal has no output.
  CacheEntry entry;
  CacheClaim claim;
  if (cache_find(&toolchain->cache, arena, key, &entry, &claim) && entry.count == FIELDS)
    return (Run){.end = entry.at[FIELD_OUTPUT].size ? RUN_SUCCEEDED : RUN_REFUSED,
                 .log = entry.at[FIELD_LOG].data,
                 .output = entry.at[FIELD_OUTPUT]};
  Run run = work(arena, context);
  Bytes fields[FIELDS] = {bytes_of(run.log), run.end == RUN_SUCCEEDED ? run.output : (Bytes){0}};
  cache_settle(&toolchain->cache, arena, &claim, (CacheEntry){fields, FIELDS, FIELDS}, worth_of(&run));
  return run;
}
