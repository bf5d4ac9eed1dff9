// Sorts a module's instructions into kinds, and cuts them into segments.
#include "Emulator/Trace/listing.h"

#include "Emulator/Ptx/loader.h"

// The first row that matches decides. Whatever matches none works lane by lane.
static const struct {
  const char *words;
  EmuOpKind kind;
} kinds[] = {
    {"ld", EMU_OP_LOAD},
    {"ldu", EMU_OP_LOAD},
    {"ldmatrix", EMU_OP_LOAD},
    {"st.async", EMU_OP_REMOTE_STORE},
    {"st.bulk", EMU_OP_HINT},
    {"st", EMU_OP_STORE},
    {"stmatrix", EMU_OP_STORE},
    {"red.async", EMU_OP_REMOTE_STORE},
    {"red", EMU_OP_ATOMIC},
    {"atom", EMU_OP_ATOMIC},
    {"mma", EMU_OP_MMA},
    {"shfl", EMU_OP_SHUFFLE},
    {"elect", EMU_OP_ELECT},
    {"vote", EMU_OP_COLLECTIVE},
    {"match", EMU_OP_COLLECTIVE},
    {"redux", EMU_OP_COLLECTIVE},
    {"activemask", EMU_OP_COLLECTIVE},
    {"movmatrix", EMU_OP_COLLECTIVE},
    {"bra", EMU_OP_BRANCH},
    {"brx", EMU_OP_BRANCH},
    {"call", EMU_OP_BRANCH},
    {"ret", EMU_OP_BRANCH},
    {"exit", EMU_OP_BRANCH},
    {"trap", EMU_OP_BRANCH},
    {"cp.commit_group", EMU_OP_COMMIT_GROUP},
    {"cp.wait_group", EMU_OP_WAIT_GROUP},
    {"cp.wait_all", EMU_OP_WAIT_ALL},
    {"cp.mbarrier.arrive", EMU_OP_COPY_ARRIVE},
    {"cp.prefetch", EMU_OP_HINT},
    {"cp.bulk_group", EMU_OP_BULK_STORE},
    {"cp.bulk.global", EMU_OP_BULK_LOAD},
    {"cp.bulk", EMU_OP_REMOTE_STORE},
    {"cp", EMU_OP_COPY},
    {"wgmma.mma_async", EMU_OP_WGMMA},
    {"wgmma.commit_group", EMU_OP_COMMIT_GROUP},
    {"wgmma.wait_group", EMU_OP_WAIT_GROUP},
    {"wgmma", EMU_OP_HINT},
    {"tcgen05.mma", EMU_OP_TENSOR_MMA},
    {"tcgen05.cp", EMU_OP_TENSOR_COPY},
    {"tcgen05.commit", EMU_OP_TENSOR_COMMIT},
    {"tcgen05.ld", EMU_OP_TENSOR_ACCESS},
    {"tcgen05.st", EMU_OP_TENSOR_ACCESS},
    {"tcgen05.alloc", EMU_OP_TENSOR_ALLOC},
    {"tcgen05", EMU_OP_HINT},
    {"bar.warp", EMU_OP_HINT},
    {"bar", EMU_OP_BARRIER},
    {"barrier.cluster.arrive", EMU_OP_CLUSTER_ARRIVE},
    {"barrier.cluster.wait", EMU_OP_CLUSTER_WAIT},
    {"barrier", EMU_OP_BARRIER},
    {"mbarrier.arrive", EMU_OP_ARRIVE},
    {"mbarrier.arrive_drop", EMU_OP_ARRIVE},
    {"mbarrier.try_wait", EMU_OP_TEST},
    {"mbarrier.test_wait", EMU_OP_TEST},
    {"mbarrier", EMU_OP_MBARRIER_SETUP},
    {"clusterlaunchcontrol.try_cancel", EMU_OP_REMOTE_STORE},
    {"tensormap.replace", EMU_OP_MAP_EDIT},
    {"tensormap", EMU_OP_MAP_COPY},
    {"fence", EMU_OP_HINT},
    {"membar", EMU_OP_HINT},
    {"setmaxnreg", EMU_OP_HINT},
    {"prefetch", EMU_OP_HINT},
    {"prefetchu", EMU_OP_HINT},
    {"applypriority", EMU_OP_HINT},
    {"discard", EMU_OP_HINT},
    {"nanosleep", EMU_OP_HINT},
    {"pmevent", EMU_OP_HINT},
    {"brkpt", EMU_OP_HINT},
    {"griddepcontrol", EMU_OP_HINT},
};

static bool starts_with_word(const char *text, const char *word, size_t length) {
  return strncmp(text, word, length) == 0 && (text[length] == '.' || !text[length]);
}

bool emu_opcode_is(const char *opcode, const char *dotted_words) {
  size_t length = strcspn(dotted_words, ".");
  if (!starts_with_word(opcode, dotted_words, length))
    return false;
  for (const char *word = dotted_words + length; *word; word += length) {
    length = 1 + strcspn(word + 1, ".");
    const char *modifier = strchr(opcode, '.');
    while (modifier && !starts_with_word(modifier, word, length))
      modifier = strchr(modifier + 1, '.');
    if (!modifier)
      return false;
  }
  return true;
}

static EmuOpKind kind_of(const Instr *in) {
  bool calls_builtin = emu_opcode_is(in->opcode, "call") && !((const Call *)in->detail)->callee->defined;
  if (calls_builtin) // Printing and assertions.
    return EMU_OP_HINT;
  for (size_t i = 0; i < COUNT_OF(kinds); i++)
    if (*in->opcode == *kinds[i].words && emu_opcode_is(in->opcode, kinds[i].words))
      return kinds[i].kind;
  return EMU_OP_LANEWISE;
}

static void list_registers(Arena *arena, Listing *listing, uint32_t pc) {
  const Instr *in = &listing->code[pc];
  EmuOp *op = &listing->ops[pc];
  Reg *reads = NEW(arena, Reg, in->address_count + in->src_count + 1),
      *writes = NEW(arena, Reg, in->dst_count);
  for (uint32_t i = 0; i < in->address_count; i++)
    if (in->addresses[i].base && !listing->constants[in->addresses[i].base])
      reads[op->read_count++] = in->addresses[i].base;
  op->address_reads = op->read_count;
  for (uint32_t i = 0; i < in->src_count; i++)
    if (in->src[i] && !listing->constants[in->src[i]])
      reads[op->read_count++] = in->src[i];
  if (in->guard)
    reads[op->read_count++] = in->guard;
  for (uint32_t i = 0; i < in->dst_count; i++) {
    if (in->dst[i]) {
      writes[op->write_count++] = in->dst[i];
      PUSH(arena, listing->writers[in->dst[i]], pc);
    }
  }
  if (in->flags & FLAG_CARRY_OUT)
    PUSH(arena, listing->writers[listing->module->carry], pc);
  op->reads = reads;
  op->writes = writes;
}

static EmuOp describe(const EmuModule *module, const Instr *in) {
  static const EmuGroupKind groups[GROUPED_STREAMS] = {[STREAM_COPY] = EMU_GROUP_COPY,
                                                       [STREAM_BULK_STORE] = EMU_GROUP_BULK_STORE,
                                                       [STREAM_WGMMA] = EMU_GROUP_WGMMA};
  enum { SOURCES_WITH_SHARED_A = 3 };
  const char *file = emu_source_file(module, in);
  EmuOp op = {.kind = kind_of(in),
              .opcode = in->opcode,
              .file = file ? file : module->file,
              .line = file ? in->source_line : in->line};
  if (op.kind == EMU_OP_COMMIT_GROUP || op.kind == EMU_OP_WAIT_GROUP || op.kind == EMU_OP_WAIT_ALL) {
    op.group = groups[in->mode];
    op.groups_left = in->count;
  }
  // Beside A, a tcgen05.mma has the address of D, and those of no scales or of two.
  op.reads_shared_a = (op.kind == EMU_OP_WGMMA && in->src_count == SOURCES_WITH_SHARED_A) ||
                      (op.kind == EMU_OP_TENSOR_MMA && in->address_count % 2);
  return op;
}

static Places targets_of(const Instr *in) {
  bool has_table = emu_opcode_is(in->opcode, "brx");
  if (!has_table && !emu_opcode_is(in->opcode, "bra"))
    return (Places){0};
  return (Places){.at = (uint32_t *)in->detail, .count = has_table ? in->count : 1};
}

// Every function ends in a branch, so each starts a segment.
static void cut_into_segments(Arena *arena, Listing *listing) {
  bool *is_start = NEW(arena, bool, listing->count + 1);
  for (uint32_t pc = 0; pc < listing->count; pc++) {
    is_start[pc + 1] |= listing->ops[pc].kind >= EMU_OP_BRANCH;
    Places targets = listing->ops[pc].kind == EMU_OP_BRANCH ? targets_of(&listing->code[pc]) : (Places){0};
    FOR_EACH (target, targets)
      is_start[target] = true;
  }
  uint32_t end = listing->count;
  for (uint32_t pc = listing->count; pc--;) {
    listing->ops[pc].segment_end = end;
    end = is_start[pc] ? pc : end;
  }
}

// Of those that are not yet seen, the last in the text, which is likeliest to leave a loop. Zero if there is
// none.
static uint32_t unseen_successor(const Listing *listing, uint32_t segment, const bool *seen) {
  uint32_t end = listing->ops[segment].segment_end, found = 0;
  const Instr *last = &listing->code[end - 1];
  bool falls_through =
      listing->ops[end - 1].kind != EMU_OP_BRANCH || last->guard || emu_opcode_is(last->opcode, "call");
  if (falls_through && end < listing->count && !seen[end])
    found = end;
  Places targets = targets_of(last);
  FOR_EACH (target, targets)
    found = !seen[target] && target > found ? target : found;
  return found;
}

// Reverse post-order.
static void order_segments(Arena *arena, Listing *listing) {
  bool *seen = NEW(arena, bool, listing->count);
  uint32_t *path = NEW(arena, uint32_t, listing->count), depth = listing->count;
  for (uint32_t root = 0; root < listing->count; root = listing->ops[root].segment_end) {
    size_t length = seen[root] ? 0 : 1;
    path[0] = root;
    while (length) {
      uint32_t segment = path[length - 1];
      seen[segment] = true;
      uint32_t next = unseen_successor(listing, segment, seen);
      if (next) {
        path[length++] = next;
        continue;
      }
      for (uint32_t pc = segment; pc < listing->ops[segment].segment_end; pc++)
        listing->depths[pc] = depth;
      depth--;
      length--;
    }
  }
}

Listing trace_list(Arena *arena, const EmuModule *module) {
  Listing listing = {.module = module,
                     .code = module->code.at,
                     .ops = NEW(arena, EmuOp, module->code.count),
                     .count = (uint32_t)module->code.count,
                     .constants = NEW(arena, const Constant *, module->register_count),
                     .writers = NEW(arena, Places, module->register_count),
                     .depths = NEW(arena, uint32_t, module->code.count)};
  FOR_EACH_AT (constant, module->constants)
    listing.constants[constant->reg] = constant;
  for (uint32_t pc = 0; pc < listing.count; pc++) {
    listing.ops[pc] = describe(module, &listing.code[pc]);
    list_registers(arena, &listing, pc);
  }
  cut_into_segments(arena, &listing);
  order_segments(arena, &listing);
  return listing;
}
