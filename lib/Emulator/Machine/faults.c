// The text of faults, and the rules that may be waived.
#include "Emulator/Machine/machine.h"

static const EmuWaiver waivers[] = {
    {"cp-async-proxy-fence",
     "wgmma and tcgen05 may read what cp.async wrote with no fence.proxy.async in between"},
    {"tcgen05-fence", "waits and barriers order accesses to tensor memory without tcgen05.fence"},
    {"commit-address", "tcgen05.commit may take a shared address where a generic one is due"},
    {"unwritten-tcgen05-ld", "tcgen05.ld may read cells that nothing has written, and gets NaN"},
    {"tensormap-warp-sync",
     "tensormap.cp_fenceproxy may copy what one lane has written with no bar.warp.sync in between"},
    {"overwrite-proxy-fence",
     "a bulk copy may overwrite what ordinary accesses have used with no fence.proxy.async in between"},
    {"replicated-loads",
     "a thread may store what it has loaded while others of its block still run that same load"},
    {"global-races",
     "accesses to global memory may race, or lack a proxy fence, as in a kernel that means them to"},
    {"relaxed-cluster-barrier",
     "a relaxed cluster barrier orders the accesses within a block, and between blocks those before a fence.proxy.async"},
    {"setmaxnreg-by-warp",
     "the warps of a warpgroup need only ask for the same numbers of registers, by any instructions and with no barrier in between"},
    {"phase-parity", "a wait for an mbarrier looks only at the lowest bit of its parity"},
    {"tcgen05-order",
     "one thread's tcgen05.mma and tcgen05.cp use tensor memory in the order of their issue"},
    {"exit-during-store", "a block may end while its bulk stores still read its shared memory"},
    {"first-cluster-barrier",
     "a block may use another's memory with no barrier to show that that one has started"},
    {"alloc-proxy-fence",
     "a bulk copy may overwrite the word in which tcgen05.alloc left its result with no fence.proxy.async in between"},
};

const EmuWaiver *emu_waivers(size_t *count) {
  *count = COUNT_OF(waivers);
  return waivers;
}

uint32_t emu_default_waivers(const EmuModule *module) {
  uint32_t all = (UINT32_C(1) << COUNT_OF(waivers)) - 1;
  return module->from_triton ? all & ~(uint32_t)WAIVE_GLOBAL_RACES : 0;
}

uint32_t emu_waivers_left_to_authors(void) {
  return WAIVE_COPY_PROXY_FENCE | WAIVE_OVERWRITE_PROXY_FENCE | WAIVE_UNWRITTEN_TENSOR_LOAD;
}

static const char *describe(Cluster *cluster, const Instr *in) {
  const char *file = emu_source_file(cluster->launch->module, in);
  if (!file)
    return in->opcode;
  return arena_format(&cluster->arena, "%s, from %s:%u:%u", in->opcode, file, in->source_line,
                      in->source_column);
}

void emu_fault(Warp *warp, unsigned lane, const char *format, ...) {
  Cluster *cluster = warp->cluster;
  const Block *block = warp->block;
  cluster->takes_notes = !cluster->fault;
  if (cluster->fault)
    return;
  va_list args;
  va_start(args, format);
  const char *message = arena_vformat(&cluster->arena, format, args);
  va_end(args);
  uint32_t thread[3];
  emu_thread_id(warp, lane, thread);
  const char *file = cluster->launch->module->file;
  const Instr *in = warp->in;
  cluster->fault = arena_format(
      &cluster->arena, "%s:%u:%u: error: %s\n%s:%u:%u: note: in block (%u, %u, %u), thread (%u, %u, %u): %s",
      file, in->line, in->column, message, file, in->line, in->column, block->id[0], block->id[1],
      block->id[2], thread[0], thread[1], thread[2], describe(cluster, in));
}

const char *emu_of_block(const Warp *warp, const Block *block) {
  if (block == warp->block)
    return "";
  return arena_format(&warp->cluster->arena, " of block (%u, %u, %u)", block->id[0], block->id[1],
                      block->id[2]);
}

void emu_note(Cluster *cluster, const Instr *in, const char *format, ...) {
  if (!cluster->takes_notes)
    return;
  va_list args;
  va_start(args, format);
  const char *message = arena_vformat(&cluster->arena, format, args);
  va_end(args);
  cluster->fault =
      arena_format(&cluster->arena, "%s\n%s:%u:%u: note: %s: %s", cluster->fault,
                   cluster->launch->module->file, in->line, in->column, message, describe(cluster, in));
}
