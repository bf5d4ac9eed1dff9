// mma.sync. The sources are A, B and C; with block scaling, then each matrix's scales, byte-id and thread-id.
#include "Emulator/Matrix/matrix.h"

#include <math.h>

#define F8 "e4m3 e5m2"
#define F8F6F4 F8 " e3m2 e2m3 e2m1"
#define ELEMENTS "f16 bf16 tf32 f64 s8 u8 s4 u4 " F8F6F4
#define ACCUMULATORS "f32 f16 s32 f64"
#define KINDS "kind::f8f6f4 kind::mxf8f6f4 kind::mxf4 kind::mxf4nvf4"

typedef enum { NO_KIND, F8F6F4_KIND, MXF8F6F4_KIND, MXF4_KIND, MXF4NVF4_KIND } Kind;

typedef struct {
  unsigned m, n, k, slot_bits;
  const Type *a, *b, *c, *d, *scale;
  unsigned b_start, c_start, scales_start; // Among the sources.
  unsigned scales;                         // Along K.
  bool a_is_column_major, b_is_row_major;
} Form;

typedef struct {
  const char *elements, *accumulators;
  unsigned m, k, sm;
  Kind kind;
  uint32_t features;
} Shape;

static const Shape shapes[] = {
    {"f16", "f16 f32", 8, 4, .sm = 70},
    {"f16", "f16 f32", 16, 8, .sm = 75},
    {"f16", "f16 f32", 16, 16, .sm = 80},
    {"bf16", "f32", 16, 8, .sm = 80},
    {"bf16", "f32", 16, 16, .sm = 80},
    {"tf32", "f32", 16, 4, .sm = 80},
    {"tf32", "f32", 16, 8, .sm = 80},
    {"f64", "f64", 8, 4, .sm = 80},
    {"f64", "f64", 16, 4, .sm = 90},
    {"f64", "f64", 16, 8, .sm = 90},
    {"f64", "f64", 16, 16, .sm = 90},
    {"s8 u8", "s32", 8, 16, .sm = 75},
    {"s8 u8", "s32", 16, 16, .sm = 80},
    {"s8 u8", "s32", 16, 32, .sm = 80},
    {"s4 u4", "s32", 8, 32, .sm = 75},
    {"s4 u4", "s32", 16, 32, .sm = 80},
    {"s4 u4", "s32", 16, 64, .sm = 80},
    {F8, "f16 f32", 16, 16, .sm = 89},
    {F8, "f16 f32", 16, 32, .sm = 89},
    {F8, "f16 f32", 16, 32, .kind = F8F6F4_KIND, .features = FEATURE_NARROW_TYPES},
    {F8F6F4, "f16 f32", 16, 32, .kind = F8F6F4_KIND, .features = FEATURE_MMA_KINDS},
    {F8F6F4, "f32", 16, 32, .kind = MXF8F6F4_KIND, .features = FEATURE_MMA_KINDS},
    {"e2m1", "f32", 16, 64, .kind = MXF4_KIND, .features = FEATURE_MMA_KINDS},
    {"e2m1", "f32", 16, 64, .kind = MXF4NVF4_KIND, .features = FEATURE_MMA_KINDS},
};

static void check_padding(Warp *warp, const Reg *regs, size_t count, const Type *type) {
  uint32_t padding = ~(uint32_t)((low_bits(UINT8_MAX, type->bits) << shift_in_byte(type)) * 0x01010101);
  for (size_t reg = 0; reg < count && padding; reg++)
    for (unsigned lane = 0; lane < LANES; lane++)
      if (warp->regs[regs[reg]][lane] & padding)
        emu_fault(warp, lane, "an .%s element has bits set in the padding of its byte", type->name);
}

// A pair of threads in each quad holds the scales of rows groupID and groupID + 8 of A, and one thread those
// of column groupID of B.
static void read_scales(Warp *warp, const Instr *in, const Form *form, bool is_b, float (*out)[MAX_N]) {
  const Reg *regs = in->src + form->scales_start + (is_b ? 3 : 0);
  uint64_t byte = emu_uniform(warp, regs[1], 16, "byte-id"),
           thread = emu_uniform(warp, regs[2], 16, "thread-id");
  if (byte > 3 || byte % form->scales || thread > (is_b ? 3 : 1)) {
    emu_fault(warp, 0, "{%u, %u} does not select scales of %c", (unsigned)byte, (unsigned)thread,
              is_b ? 'B' : 'A');
    return;
  }
  Elements scales = emu_elements(warp, form->scale);
  for (size_t line = 0; line < (is_b ? form->n : form->m); line++) {
    uint64_t bytes =
        warp->regs[regs[0]][is_b ? line * 4 + thread : line % 8 * 4 + thread * 2 + line / 8] >> byte * 8;
    for (size_t i = 0; i < form->scales; i++)
      out[i][line] = element_value(&scales, bytes >> 8 * i);
  }
}

// Unlike the other types, f64 is specified: it is a chain of fused multiply-adds. A register holds one
// element.
static void multiply_f64(Warp *warp, const Instr *in) {
  const Form *form = in->detail;
  Row results[4];
  emu_set_host_rounding(in->rounding);
  for (unsigned i = 0; i < in->dst_count; i++) {
    for (unsigned lane = 0; lane < LANES; lane++) {
      unsigned column = lane % 4 * 2 + i % 2;
      double sum = as_double(source(warp, in, form->c_start + i)[lane]);
      for (unsigned k = 0; k < form->k; k++) {
        double a = as_double(source(warp, in, k / 4 * (form->m / 8) + i / 2)[lane / 4 * 4 + k % 4]);
        double b = as_double(source(warp, in, form->b_start + k / 4)[column * 4 + k % 4]);
        sum = with_f64_nan(fma(a, b, sum), a, b, sum);
      }
      results[i][lane] = double_bits(sum);
    }
  }
  emu_set_host_rounding(ROUND_NEAREST);
  for (unsigned i = 0; i < in->dst_count; i++)
    emu_write(warp, in->dst[i], results[i]);
}

static void multiply(Warp *warp, const Form *form) {
  emu_multiply(warp->cluster, &(Multiplication){FAMILY_MMA_SYNC, form->m, form->n, form->k, form->a, form->b,
                                                form->c, form->d, form->scale, form->scales,
                                                .saturates = warp->in->flags & FLAG_SATFINITE});
}

static void multiply_warp(Warp *warp, const Instr *in) {
  const Form *form = in->detail;
  MatrixScratch *matrices = emu_matrices(warp->cluster);
  if (form->slot_bits == 8) {
    check_padding(warp, in->src, form->b_start, form->a);
    check_padding(warp, in->src + form->b_start, form->c_start - form->b_start, form->b);
  }
  emu_read_fragment_a(warp, in->src, form->a, form->slot_bits, form->m, form->k, matrices->a);
  emu_read_fragment_b(warp, in->src + form->b_start, form->b, form->slot_bits, form->k, matrices->b);
  emu_read_accumulator(warp, in->src + form->c_start, form->c, form->m, form->n, matrices->d);
  if (form->scales) {
    read_scales(warp, in, form, false, matrices->a_scales);
    read_scales(warp, in, form, true, matrices->b_scales);
  }
  multiply(warp, form);
  emu_write_accumulator(warp, in->dst, form->d, form->m, form->n, matrices->d);
}

// ---- Volta's m8n8k4 is four separate products, each by a quad of the lower half-warp and one of the upper.

enum { QUAD_N = 8, QUAD_K = 4 };

static unsigned quad_lane(unsigned product, unsigned thread) {
  return thread / 4 * 16 + product * 4 + thread % 4;
}

static uint32_t quad_bits(const Warp *warp, const Reg *regs, const Type *type, unsigned lane, unsigned i) {
  return (uint32_t)(type->bits == 16 ? warp->regs[regs[i / 2]][lane] >> i % 2 * 16
                                     : warp->regs[regs[i]][lane]);
}

static unsigned quad_accumulator_index(const Type *type, unsigned thread, unsigned i) {
  if (type->bits == 16)
    return thread * QUAD_N + i;
  return (thread / 4 * 4 + (thread & 1) + (i & 2)) * QUAD_N + (i & 4) + (thread & 2) + (i & 1);
}

static void read_quad_pair(const Warp *warp, const Instr *in, unsigned product, MatrixScratch *matrices) {
  const Form *form = in->detail;
  Elements halves = emu_elements(warp, form->a);
  for (unsigned thread = 0; thread < 8; thread++) {
    unsigned lane = quad_lane(product, thread);
    for (unsigned i = 0; i < 4; i++) {
      unsigned across = thread / 4 * 4 + i;
      matrices->a[form->a_is_column_major ? across * QUAD_K + thread % 4 : thread * QUAD_K + i] =
          element_value(&halves, quad_bits(warp, in->src, form->a, lane, i));
      matrices->b[form->b_is_row_major ? thread % 4 * QUAD_N + across : i * QUAD_N + thread] =
          element_value(&halves, quad_bits(warp, in->src + form->b_start, form->b, lane, i));
    }
    for (unsigned i = 0; i < 8; i++)
      matrices->d[quad_accumulator_index(form->c, thread, i)] =
          quad_bits(warp, in->src + form->c_start, form->c, lane, i);
  }
}

static void multiply_quad_pairs(Warp *warp, const Instr *in) {
  const Type *type = ((const Form *)in->detail)->d;
  MatrixScratch *matrices = emu_matrices(warp->cluster);
  for (unsigned product = 0; product < 4; product++) {
    read_quad_pair(warp, in, product, matrices);
    multiply(warp, in->detail);
    for (unsigned thread = 0; thread < 8; thread++) {
      for (unsigned i = 0; i < 8; i++) {
        uint64_t bits = matrices->d[quad_accumulator_index(type, thread, i)];
        uint64_t *reg = &destination(warp, in, type->bits == 16 ? i / 2 : i)[quad_lane(product, thread)];
        *reg = type->bits == 16 && i % 2 ? *reg | bits << 16 : bits;
      }
    }
  }
}

// ---- Decoding.

static bool is_quad_pair_form(const Form *form) { return form->m == 8 && type_is(form->a, "f16"); }

static void check_shape(Decoder *d, const Form *form, Kind kind) {
  bool c_fits = form->c == form->d || (is_quad_pair_form(form) && type_is(form->c, "f16"));
  for (const Shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
    if (shape->kind == kind && shape->m == form->m && form->n == 8 && shape->k == form->k && c_fits &&
        ptx_listed(form->a->name, shape->elements) && ptx_listed(form->b->name, shape->elements) &&
        ptx_listed(form->d->name, shape->accumulators)) {
      ptx_need_sm(d, shape->sm);
      ptx_need_feature(d, shape->features);
      return;
    }
  }
  ptx_reject(d, "there is no such combination of shape and types");
}

static void decode_scales(Decoder *d, Form *form, Kind kind) {
  ptx_required_choice(d, "block_scale");
  form->scale = ptx_type(d, "ue8m0 ue4m3");
  if (kind == MXF4NVF4_KIND) {
    form->scales = 2U << ptx_required_choice(d, "scale_vec::2X scale_vec::4X");
  } else {
    form->scales = kind == MXF4_KIND ? 2 : 1;
    ptx_take(d, kind == MXF4_KIND ? "scale_vec::2X" : "scale_vec::1X");
  }
  if (type_is(form->scale, "ue4m3") && form->scales != 4)
    ptx_reject(d, ".ue4m3 scales need .scale_vec::4X");
  form->scales_start = (unsigned)d->src.count;
  for (int matrix = 0; matrix < 2; matrix++) {
    ptx_operands(d, "u");
    ptx_sources(d, emu_type("u16"), 2);
  }
}

static void decode_fragments(Decoder *d, Form *form) {
  const Type *reg = emu_type(form->d->bits == 64 ? "f64" : "b32");
  size_t warp_bits = (size_t)(is_quad_pair_form(form) ? 8 : LANES) * reg->bits,
         cells = (size_t)form->m * form->n;
  ptx_destinations(d, reg, cells * form->d->bits / warp_bits);
  ptx_sources(d, reg, (size_t)form->m * form->k * form->slot_bits / warp_bits);
  form->b_start = (unsigned)d->src.count;
  ptx_sources(d, reg, (size_t)form->k * form->n * form->slot_bits / warp_bits);
  form->c_start = (unsigned)d->src.count;
  ptx_sources(d, reg, cells * form->c->bits / warp_bits);
}

static void decode_mma(Decoder *d) {
  Instr *in = d->in;
  Form *form = NEW(d->loader->arena, Form, 1);
  in->detail = form;
  d->loader->module->uses_matrices = true;
  ptx_shape(d, &form->m, &form->n, &form->k);
  form->a_is_column_major = ptx_required_choice(d, "row col");
  form->b_is_row_major = ptx_required_choice(d, "col row");
  Kind kind = (Kind)(ptx_choice(d, KINDS) + 1);
  form->d = ptx_type(d, ACCUMULATORS);
  form->a = ptx_type(d, ELEMENTS);
  form->b = ptx_type(d, ELEMENTS);
  form->c = ptx_type(d, ACCUMULATORS);
  form->slot_bits = kind == F8F6F4_KIND || kind == MXF8F6F4_KIND ? 8 : form->a->bits;
  check_shape(d, form, kind);
  if (is_quad_pair_form(form))
    in->execute = multiply_quad_pairs;
  else if (form->a_is_column_major || form->b_is_row_major)
    ptx_reject(d, "this shape exists only as .row.col");
  if (form->d->bits == 64)
    in->execute = multiply_f64;
  if (form->d->kind == KIND_SIGNED)
    ptx_take_flag(d, "satfinite", FLAG_SATFINITE);
  int rounding = form->d->bits == 64 ? ptx_choice(d, ROUNDINGS) : -1;
  in->rounding = rounding < 0 ? ROUND_NEAREST : (Rounding)rounding;
  decode_fragments(d, form);
  if (kind >= MXF8F6F4_KIND)
    decode_scales(d, form, kind);
}

const Opcode ptx_mma_opcodes[] = {
    {"mma.sync.aligned", .execute = multiply_warp, .decode = decode_mma, .convergence = CONVERGE_FULL},
    {0},
};
