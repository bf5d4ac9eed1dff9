// The slow paths that show only once a kernel is assembled, and the refusal of all of them.
#include "Driver/pipeline.h"
#include "Support/text.h"
#include "Target/isa.h"
#include "Toolchain/log.h"

#include <string.h>

static bool has_narrow_access(const Compile *c) {
  FOR_EACH_AT (access, c->accesses)
    if (access->is_narrow)
      return true;
  return false;
}

static const char *cure_for_spills(const Compile *c) {
  // Beyond so many warps, each thread's registers shrink as fast as its share of a tile.
  enum { MOST_WARPS_WITH_ALL_REGISTERS = SM_REGISTERS / MOST_TRADED_REGISTERS >> LANE_BITS };
  uint32_t warps = c->options.num_warps;
  int tile = c->largest_tensor.registers;
  if (c->options.max_registers && c->options.max_registers < MOST_REGISTERS)
    return "allow more registers";
  if (tile < MOST_REGISTERS && has_narrow_access(c))
    return "widen the narrow accesses, since each element of one takes registers of its own";
  for (uint32_t more = 2 * warps; more <= MOST_WARPS_WITH_ALL_REGISTERS; more *= 2)
    if (tile * (int)warps / (int)more < MOST_REGISTERS)
      return arena_format(c->arena, "num_warps=%u, or a smaller tile", more);
  return "a smaller tile";
}

static Finding finding_of_spills(const Compile *c, const dotptx_usage *usage) {
  const TensorReport *tile = &c->largest_tensor;
  Text text = {.arena = c->arena};
  text_printf(&text, "registers spill, in %u bytes of stores and %u of loads: a thread has %u",
              usage->spill_store_bytes, usage->spill_load_bytes, usage->registers);
  if (tile->registers)
    text_printf(&text, ", and this %s tile alone takes %d", tile->description, tile->registers);
  return (Finding){tile->registers ? tile->location : "", "spill", text.chars, cure_for_spills(c), true};
}

dotptx_error *pipeline_assemble(Pipeline *pipeline, dotptx_compiler *compiler, const dotptx_kernel *kernel,
                                const dotptx_usage **out) {
  Compile *c = &pipeline->compile;
  Assembled cubin = {0};
  dotptx_error *error = kernel_assemble(c->arena, compiler, kernel, NULL, &cubin);
  if (error)
    return error;
  FOR_EACH_AT (usage, cubin.usages) {
    if (strcmp(usage->kernel, kernel->data.info.name) != 0)
      continue;
    usage_add_occupancy(usage, &kernel->data.info);
    usage->kernel = copy_string(c->arena, usage->kernel);
    if (usage->spill_store_bytes || usage->spill_load_bytes)
      PUSH(c->arena, c->findings, finding_of_spills(c, usage));
    Strings notices = log_notices(c->arena, cubin.log);
    FOR_EACH (notice, notices)
      if (strstr(notice, "Performance Loss"))
        PUSH(c->arena, c->findings, (Finding){"", "assembler", notice, NULL, true});
    *out = usage;
    return NULL;
  }
  return error_new(DOTPTX_TOOLCHAIN, "the assembler did not say how many registers the kernel takes");
}

dotptx_error *pipeline_refuse_slow_paths(const Pipeline *pipeline) {
  Text text = {.arena = pipeline->compile.arena};
  FOR_EACH (finding, pipeline->compile.findings) {
    if (!finding.is_slow)
      continue;
    const char *place = *finding.location ? finding.location : pipeline->options.source_name;
    if (text.length)
      text_printf(&text, "\n%s: note: also, %s", place, finding.text);
    else
      text_printf(&text, "%s: error: strict mode refuses a slow path: %s", place, finding.text);
    if (finding.fix)
      text_printf(&text, "; try: %s", finding.fix);
  }
  return text.length ? error_located(DOTPTX_UNSUPPORTED, "%s", text.chars) : NULL;
}
