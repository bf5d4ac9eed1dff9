// Reads one instruction, and finds its row among those of every family.
#include "Emulator/Copy/copy.h"
#include "Emulator/Matrix/matrix.h"
#include "Emulator/Run/run.h"
#include "Emulator/Scalar/scalar.h"
#include "Emulator/Sync/sync.h"

static const struct {
  const Opcode *rows;
  EmuCounter counter;
} families[] = {
    {ptx_move_opcodes, EMU_COUNT_MOVE},
    {ptx_integer_opcodes, EMU_COUNT_INTEGER},
    {ptx_bit_opcodes, EMU_COUNT_INTEGER},
    {ptx_float_opcodes, EMU_COUNT_FLOAT},
    {ptx_compare_opcodes, EMU_COUNT_INTEGER},
    {ptx_convert_opcodes, EMU_COUNT_CONVERT},
    {ptx_control_opcodes, EMU_COUNT_CONTROL},
    {ptx_call_opcodes, EMU_COUNT_CONTROL},
    {ptx_warp_opcodes, EMU_COUNT_WARP},
    {ptx_remote_store_opcodes, EMU_COUNT_COPY},
    {ptx_memory_opcodes, EMU_COUNT_MEMORY},
    {ptx_atomic_opcodes, EMU_COUNT_MEMORY},
    {ptx_matrix_move_opcodes, EMU_COUNT_MEMORY},
    {ptx_tensor_map_opcodes, EMU_COUNT_MEMORY},
    {ptx_tensor_map_fence_opcodes, EMU_COUNT_SYNC},
    {ptx_fence_opcodes, EMU_COUNT_SYNC},
    {ptx_cluster_sync_opcodes, EMU_COUNT_SYNC},
    {ptx_barrier_opcodes, EMU_COUNT_SYNC},
    {ptx_mbarrier_opcodes, EMU_COUNT_SYNC},
    {ptx_copy_sync_opcodes, EMU_COUNT_SYNC},
    {ptx_bulk_opcodes, EMU_COUNT_COPY},
    {ptx_remote_copy_opcodes, EMU_COUNT_COPY},
    {ptx_copy_opcodes, EMU_COUNT_COPY},
    {ptx_mma_opcodes, EMU_COUNT_MMA},
    {ptx_wgmma_opcodes, EMU_COUNT_MMA},
    {ptx_wgmma_sync_opcodes, EMU_COUNT_SYNC},
    {ptx_tensor_memory_opcodes, EMU_COUNT_MEMORY},
    {ptx_tensor_sync_opcodes, EMU_COUNT_SYNC},
    {ptx_tcgen05_mma_opcodes, EMU_COUNT_MMA},
    {ptx_tcgen05_copy_opcodes, EMU_COUNT_COPY},
    {ptx_cluster_opcodes, EMU_COUNT_MOVE},
    {ptx_warpgroup_opcodes, EMU_COUNT_CONTROL},
    {ptx_launch_control_opcodes, EMU_COUNT_CONTROL},
};

// Modifiers that came later than some of the instructions which take them.
static const struct {
  const char *opcodes, *modifiers; // NULL is every opcode.
  unsigned sm;
} later_modifiers[] = {
    {NULL, "L2::64B L2::128B", 75},
    {"cvt", "u4 s4", 75},
    {NULL, "L2::256B L2::cache_hint " L2_PRIORITIES, 80},
    {"cvt", "relu satfinite", 80},
    {"fma", "relu", 80},
    {NULL, "cluster shared::cluster", SM_CLUSTERS},
    {"mbarrier", "relaxed", 90},
    {"prefetch", "tensormap", 90},
    {"min max", "relu", 90},
};

static const Opcode *find_row(Decoder *d) {
  for (size_t i = 0; i < COUNT_OF(families); i++) {
    d->in->counter = families[i].counter;
    const Opcode *row = ptx_match_row(d, families[i].rows);
    if (row)
      return row;
  }
  return NULL;
}

static void read_modifiers(Decoder *d) {
  Loader *loader = d->loader;
  Text opcode = {.arena = loader->scratch};
  text_printf(&opcode, "%s", d->opcode.text);
  while (loader->token.kind == TOKEN_DOTTED && d->modifier_count < MAX_MODIFIERS) {
    text_printf(&opcode, ".%s", loader->token.text);
    d->modifiers[d->modifier_count++] = ptx_next(loader);
  }
  d->in->opcode = arena_string(loader->arena, opcode.chars, opcode.length);
}

static void read_operands(Decoder *d) {
  Loader *loader = d->loader;
  bool follows_bar = false;
  if (!ptx_at(loader, ";")) {
    do {
      Operand operand = ptx_parse_operand(loader);
      operand.follows_bar = follows_bar;
      PUSH(loader->scratch, d->operands, operand);
      follows_bar = ptx_accept(loader, "|");
    } while (follows_bar || ptx_accept(loader, ","));
  }
  ptx_expect(loader, ";");
}

static void check_modifiers(Decoder *d) {
  for (size_t i = 0; i < d->modifier_count; i++)
    if (!d->taken[i])
      ptx_error(d->loader, d->modifiers[i], "%s: unknown or misplaced modifier '.%s'", d->in->opcode,
                d->modifiers[i].text);
  for (size_t row = 0; row < COUNT_OF(later_modifiers); row++) {
    const char *opcodes = later_modifiers[row].opcodes;
    if (later_modifiers[row].sm <= d->loader->module->target.sm ||
        (opcodes && !ptx_listed(d->opcode.text, opcodes)))
      continue;
    for (size_t i = 0; i < d->modifier_count; i++)
      if (ptx_listed(d->modifiers[i].text, later_modifiers[row].modifiers))
        ptx_need_sm(d, later_modifiers[row].sm);
  }
}

static void decode_row(Decoder *d, const Opcode *row) {
  Instr *in = d->in;
  in->execute = row->execute;
  in->mode = row->mode;
  in->convergence = row->convergence;
  in->detail = row->detail;
  ptx_need_sm(d, row->sm);
  ptx_need_feature(d, row->features);
  ptx_operands(d, row->operands ? row->operands : "");
  if (row->decode)
    row->decode(d);
  check_modifiers(d);
  if (ptx_peek(d))
    ptx_error(d->loader, ptx_peek(d)->token, "%s: too many operands", in->opcode);
}

void ptx_parse_instruction(Loader *loader, Token opcode, const Operand *guard) {
  Instr in = {.line = opcode.line, .column = opcode.column};
  Decoder d = {.loader = loader,
               .in = &in,
               .opcode = opcode,
               .operands = loader->operands,
               .unused_bytes = loader->unused_bytes};
  loader->unused_bytes = 0;
  read_modifiers(&d);
  ptx_refuse_unmodelled(&d);
  read_operands(&d);
  loader->operands = (Operands){.at = d.operands.at, .capacity = d.operands.capacity};
  if (guard && (guard->kind != OPERAND_REGISTER || guard->symbol->type->kind != KIND_PREDICATE)) {
    ptx_error(loader, guard->token, "'%s' is not a predicate register", guard->token.text);
  } else if (guard) {
    in.guard = guard->symbol->reg;
    in.guard_negated = guard->negated;
  }
  if (loader->error)
    return;
  const Opcode *row = find_row(&d);
  if (!row) {
    ptx_error(loader, opcode, "unknown instruction '%s'", in.opcode);
    return;
  }
  decode_row(&d, row);
  in.dst = d.dst.at;
  in.dst_count = (uint32_t)d.dst.count;
  in.src = d.src.at;
  in.src_count = (uint32_t)d.src.count;
  ptx_append(loader, in);
}
