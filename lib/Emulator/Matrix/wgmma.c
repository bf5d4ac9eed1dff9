// wgmma. Each warp computes its 16 rows as it issues the instruction; the checks then treat the registers and
// the shared memory as in use until the warp has waited. The sources are A, B's descriptor and scale-d.
#include "Emulator/Copy/copy.h"
#include "Emulator/Matrix/matrix.h"

#define ELEMENTS "f16 bf16 tf32 e4m3 e5m2 s8 u8"

enum { WARP_ROWS = 16, A_REGISTERS = 4, K_BITS = 256 };

typedef struct {
  unsigned n, k;
  const Type *a, *b, *d;
  bool a_in_registers, transposed[2];
  float signs[2];
} Form;

// ---- Registers.

static void report_in_flight(Warp *warp, const RegisterUse *use, bool writes) {
  emu_fault(warp, first_lane(warp->active),
            "unfinished asynchronous operation: this %s a register of the wgmma on line %u",
            writes ? "writes" : "reads", use->user->line);
  emu_note(warp->cluster, use->user, "no wgmma.wait_group has covered this");
}

static bool is_in_flight(const Warp *warp, const RegisterUse *use) {
  return use->user && use->wgmma > warp->clock.done[emu_timeline(warp, STREAM_WGMMA)];
}

static void touch(Warp *warp, const Instr *in, Reg reg, bool writes) {
  RegisterUse *use = &warp->uses[reg];
  if (is_in_flight(warp, use) && (writes || use->is_accumulator))
    report_in_flight(warp, use, writes);
  if (writes || use->is_accumulator) {
    use->fences = warp->wgmma_fences;
    use->toucher = in;
  }
}

// ptxas gives a value one register whatever its names, so to move an accumulator, or to cut it into halves
// and join them, is not yet to use it. The new names are in flight too.
static bool renames_accumulator(Warp *warp, const Instr *in) {
  RegisterUse latest = {0};
  for (uint32_t i = 0; i < in->src_count; i++) {
    const RegisterUse *use = &warp->uses[in->src[i]];
    if (!is_in_flight(warp, use) || !use->is_accumulator)
      return false;
    latest = use->wgmma > latest.wgmma ? *use : latest;
  }
  for (uint32_t i = 0; i < in->dst_count; i++)
    if (in->dst[i] != REG_SINK)
      warp->uses[in->dst[i]] = latest;
  return true;
}

void emu_check_registers(Warp *warp, const Instr *in) {
  if ((in->flags & FLAG_WGMMA) || ((in->flags & FLAG_RENAMES) && renames_accumulator(warp, in)))
    return;
  for (uint32_t i = 0; i < in->src_count; i++)
    touch(warp, in, in->src[i], false);
  for (uint32_t i = 0; i < in->dst_count; i++)
    touch(warp, in, in->dst[i], true);
}

// Only accumulators of the same shape may pass from one wgmma to the next with neither fence nor wait.
static void claim_registers(Warp *warp, const Reg *regs, size_t count, bool is_accumulator, uint32_t epoch) {
  const Form *form = warp->in->detail;
  for (size_t i = 0; i < count && warp->uses; i++) {
    RegisterUse *use = &warp->uses[regs[i]];
    const Form *earlier = use->user ? use->user->detail : form;
    if (use->fences == warp->wgmma_fences) {
      emu_fault(warp, 0, "missing wgmma.fence: none has come since a register of this wgmma was last used");
      if (use->toucher)
        emu_note(warp->cluster, use->toucher, "that use");
    } else if (is_in_flight(warp, use) &&
               (use->is_accumulator != is_accumulator ||
                (is_accumulator && (earlier->n != form->n || earlier->k != form->k)))) {
      report_in_flight(warp, use, is_accumulator);
    }
    use->wgmma = epoch;
    use->user = warp->in;
    use->is_accumulator = is_accumulator;
  }
}

// ---- The product.

static bool read_operand(Warp *warp, const Form *form, Reg descriptor_row, bool is_b, Moment moment) {
  static const uint32_t widths[] = {16, 128, 64, 32};
  uint64_t descriptor = emu_uniform(warp, descriptor_row, 64, "a matrix descriptor");
  emu_agree_in_warpgroup(warp, descriptor);
  SharedMatrix matrix = {.is_mn_major = form->transposed[is_b],
                         .type = is_b ? form->b : form->a,
                         .per_piece = form->k / 2,
                         .rows = is_b ? form->n : WARPGROUP * WARP_ROWS,
                         .depth = form->k};
  if (bit_field(descriptor, 46, 3) || bit_field(descriptor, 61, 1))
    emu_refuse_descriptor(warp, 0, descriptor, "reserved bits are set");
  if (bit_field(descriptor, 49, 3) && widths[descriptor >> 62] == PIECE) // tcgen05 has no such rule.
    emu_refuse_descriptor(warp, 0, descriptor, "a base offset needs a swizzle");
  if (emu_read_descriptor(warp, 0, descriptor, widths[descriptor >> 62], PIECE, &matrix))
    emu_access_matrix(warp, &matrix, (Access){moment, ALL_LANES, ACCESS_READ});
  if (warp->cluster->fault)
    return false;
  MatrixScratch *matrices = emu_matrices(warp->cluster);
  if (is_b) { // A's sign goes here too, since A may come from registers.
    emu_read_matrix(warp, &matrix, form->signs[0] * form->signs[1], matrices->b, 1, form->n);
    return true;
  }
  // The manual does not say which warp reads which rows of A, so the check above covers them all.
  matrix.first_row = warp->index % WARPGROUP * WARP_ROWS;
  matrix.rows = WARP_ROWS;
  emu_read_matrix(warp, &matrix, 1, matrices->a, form->k, 1);
  return true;
}

static void multiply(Warp *warp, const Instr *in) {
  const Form *form = in->detail;
  MatrixScratch *matrices = emu_matrices(warp->cluster);
  Moment moment = emu_issue(warp, STREAM_WGMMA);
  const Reg *after_a = in->src + (form->a_in_registers ? A_REGISTERS : 1);
  emu_agree_in_warpgroup(warp, 0);
  claim_registers(warp, in->dst, in->dst_count, true, moment.epoch);
  if (form->a_in_registers) {
    claim_registers(warp, in->src, A_REGISTERS, false, moment.epoch);
    emu_read_fragment_a(warp, in->src, form->a, form->a->bits, WARP_ROWS, form->k, matrices->a);
  } else if (!read_operand(warp, form, in->src[0], false, moment)) {
    return;
  }
  if (!read_operand(warp, form, after_a[0], true, moment))
    return;
  if (emu_uniform(warp, after_a[1], 1, "scale-d"))
    emu_read_accumulator(warp, in->dst, form->d, WARP_ROWS, form->n, matrices->d);
  else
    memset(matrices->d, 0, sizeof *matrices->d * WARP_ROWS * form->n);
  emu_multiply(warp->cluster, &(Multiplication){FAMILY_WGMMA, WARP_ROWS, form->n, form->k, form->a, form->b,
                                                form->d, form->d, .saturates = in->flags & FLAG_SATFINITE});
  emu_write_accumulator(warp, in->dst, form->d, WARP_ROWS, form->n, matrices->d);
}

static void fence(Warp *warp, const Instr *in) {
  (void)in;
  warp->wgmma_fences++;
}

// ---- Decoding.

static bool is_valid(const Form *form, unsigned m) {
  const Type *a = form->a, *b = form->b, *d = form->d;
  if (m != WARPGROUP * WARP_ROWS || form->n % 8 || form->k * a->bits != K_BITS ||
      (a->bits == 8 ? b->bits != 8 : a != b))
    return false;
  if (d->kind == KIND_SIGNED)
    return a->kind != KIND_FLOAT && b->kind != KIND_FLOAT && (form->n <= 32 || form->n % 16 == 0);
  return a->kind == KIND_FLOAT && b->kind == KIND_FLOAT &&
         (d->bits == 32 || ptx_listed(a->name, "f16 e4m3 e5m2"));
}

static void decode_mma(Decoder *d) {
  Form *form = NEW(d->loader->arena, Form, 1);
  d->in->detail = form;
  d->in->flags |= FLAG_WGMMA;
  d->loader->module->uses_matrices = d->loader->module->uses_wgmma = true;
  unsigned m;
  ptx_shape(d, &m, &form->n, &form->k);
  form->d = ptx_type(d, "f32 f16 s32");
  form->a = ptx_type(d, ELEMENTS);
  form->b = ptx_type(d, ELEMENTS);
  if (!is_valid(form, m))
    ptx_reject(d, "there is no such combination of shape and types");
  ptx_destinations(d, emu_type("b32"), form->n * form->d->bits / 64);
  form->a_in_registers = ptx_next_is(d, OPERAND_VECTOR);
  if (form->a_in_registers)
    ptx_sources(d, emu_type("b32"), A_REGISTERS);
  ptx_operands(d, form->a_in_registers ? "lp" : "llp");
  bool is_integer = form->d->kind == KIND_SIGNED;
  if (is_integer)
    ptx_take_flag(d, "satfinite", FLAG_SATFINITE);
  for (int i = 0; i < 2; i++)
    if ((form->signs[i] = is_integer ? 1 : (float)ptx_immediate(d, -1, 1)) == 0)
      ptx_reject(d, "a matrix is scaled by 1 or -1");
  for (int i = form->a_in_registers; i < 2 && form->a->bits == 16; i++)
    form->transposed[i] = ptx_immediate(d, 0, 1);
}

#define BY_WARPGROUP(executor)                                                                               \
  .execute = (executor), .mode = STREAM_WGMMA, .features = FEATURE_WGMMA, .convergence = CONVERGE_FULL

const Opcode ptx_wgmma_opcodes[] = {
    {"wgmma.mma_async.sync.aligned", BY_WARPGROUP(multiply), .decode = decode_mma},
    {0},
};

const Opcode ptx_wgmma_sync_opcodes[] = {
    {"wgmma.fence.sync.aligned", BY_WARPGROUP(fence)},
    {"wgmma.commit_group.sync.aligned", BY_WARPGROUP(emu_commit_group)},
    {"wgmma.wait_group.sync.aligned", BY_WARPGROUP(emu_wait_group), .decode = ptx_decode_wait_group},
    {0},
};
