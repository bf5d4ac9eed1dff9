// tcgen05.mma. It is checked as it is issued, and takes effect when the schedule says. One with K doubled is
// taken as two plain ones in turn.
#include "Emulator/Matrix/tcgen05.h"

enum { A_COLUMNS = 8, MASK_WORDS = TMEM_LANES / 32, CELL_BYTES = 4 };
enum { SPARSITY_V1_BIT = 1 << 12, UE5M3_BIT = 1 << 24 }; // Of an fp4 instruction's descriptor.

typedef struct {
  const char *name;
  const char *elements[8], *accumulators[4]; // By their codes in the instruction descriptor.
  uint32_t k, slot_bits;
  uint32_t reserved; // The bits of the instruction descriptor that must be zero; sparsity is among them.
  uint32_t scales;   // Along K, by default.
  uint32_t double_k; // The bit of the instruction descriptor that doubles K.
} Kind;

#define F8F6F4 {"e4m3", "e5m2", NULL, "e2m3", "e3m2", "e2m1"}
static const Kind kinds[] = {
    {"kind::f16", {"f16", "bf16"}, {"f16", "f32"}, 16, 16, 0xE080004F, 0, 0},
    {"kind::tf32", {NULL, NULL, "tf32"}, {NULL, "f32"}, 8, 32, 0xE080004F, 0, 0},
    {"kind::f8f6f4", F8F6F4, {"f16", "f32"}, 32, 8, 0xE080004F, 0, 1U << 29},
    {"kind::i8", {"u8", "s8"}, {NULL, NULL, "s32"}, 32, 8, 0xE0806047, 0, 0},
    {"kind::mxf8f6f4", F8F6F4, {"f32", "f32", "f32", "f32"}, 32, 8, 0x8700004F, 1, 1U << 31},
    {"kind::mxf4", {NULL, "e2m1"}, {"f32", "f32", "f32", "f32"}, 64, 4, 0x8701904F, 2, 1U << 3},
    {"kind::mxf4nvf4", {NULL, "e2m1"}, {"f32", "f32", "f32", "f32"}, 64, 4, 0x8701904F, 2, 1U << 3},
};

// The addresses are those of D, A if it is in tensor memory, and the scales. The sources are A's descriptor
// (or a stand-in), B's, the instruction descriptor, the mask of disabled lanes, and enable-input-d.
enum { SOURCE_A, SOURCE_B, SOURCE_INSTRUCTION, SOURCE_MASK, SOURCE_ENABLE = SOURCE_MASK + 2 * MASK_WORDS };

typedef struct {
  const Kind *kind;
  bool a_in_tensor_memory, is_paired;
  uint32_t scales, d_shift;
  uint32_t features; // The target's.
} Form;

// What one block computes from one block's B. With .cta_group::2 an instruction is four of these.
typedef struct {
  Block *owner; // Of A, D and the scales.
  uint32_t m, n;
  uint32_t steps;            // Along K: one, or two where it is doubled.
  uint32_t scale_columns[2]; // From a row's first four scales to its next four.
  bool has_gaps;             // Each group of 32 lanes holds only 16 rows, in its lower or its upper half.
  uint32_t first_b_scale, first_group, end_group; // The groups of 32 lanes that hold copies of the scales.
  const Type *d_type, *scale_type;
  SharedMatrix a, b;
  Cell d, a_cells, scales[2];
  uint32_t scale_bytes[2], disabled[MASK_WORDS];
  float sign;
  bool reads_d, saturates;
} Product;

static uint32_t lane_of_row(const Product *product, Cell origin, uint32_t row) {
  return origin.lane + (product->has_gaps ? row / 16 * GROUP_LANES + row % 16 : row);
}

static bool is_disabled(const Product *product, uint32_t lane) {
  return product->disabled[lane / 32] >> lane % 32 & 1;
}

static const Type *type_or_null(const char *name) { return name ? emu_type(name) : NULL; }

static uint32_t reserved_bits(const Form *form) {
  uint32_t allowed = form->features & FEATURE_DOUBLE_K ? form->kind->double_k : 0;
  // The manual wants it set, but CuTe's dense atoms leave it clear.
  if (form->kind->slot_bits == 4 && (form->features & FEATURE_SPARSITY_V1))
    allowed |= SPARSITY_V1_BIT;
  if (form->kind->slot_bits == 4 && (form->features & FEATURE_MORE_SCALES))
    allowed |= UE5M3_BIT;
  return form->kind->reserved & ~allowed;
}

static Product read_instruction_descriptor(const Form *form, uint32_t bits) {
  static const char *const scale_types[4] = {"ue4m3", "ue8m0", "ue5m3"};
  const Kind *kind = form->kind;
  Product product = {
      .m = (uint32_t)(form->scales ? bit_field(bits, 27, 2) * 128 : bit_field(bits, 24, 5) * 16),
      .steps = bits & kind->double_k ? 2 : 1,
      .n = (uint32_t)bit_field(bits, 17, 6) * 8,
      .d_type = type_or_null(kind->accumulators[bit_field(bits, 4, 2)]),
      .scale_type = type_or_null(scale_types[bit_field(bits, 23, form->scales ? 2 : 0)]),
      .scale_bytes = {(uint32_t)bit_field(bits, 29, 2), (uint32_t)bit_field(bits, 4, 2)},
      .sign = bit_field(bits, 13, 1) == bit_field(bits, 14, 1) ? 1 : -1,
      .saturates = bit_field(bits, 3, 1)};
  for (unsigned is_b = 0; is_b < 2; is_b++)
    *(is_b ? &product.b : &product.a) = (SharedMatrix){
        .is_mn_major = bit_field(bits, 15 + is_b, 1),
        .type =
            type_or_null(kind->elements[bit_field(bits, 7 + 3 * is_b, is_b && kind->slot_bits == 4 ? 2 : 3)]),
        .per_piece = PIECE * 8 / kind->slot_bits,
        .rows = is_b ? product.n : product.m,
        .depth = kind->k};
  product.scale_columns[0] = TMEM_LANES / GROUP_LANES;
  product.scale_columns[1] = (uint32_t)round_up(product.n, TMEM_LANES) / GROUP_LANES;
  return product;
}

static const char *check_double_k(const Form *form, const Product *product) {
  uint32_t blocks = form->is_paired ? 2 : 1;
  if (product->m != blocks * TMEM_LANES)
    return "with K doubled, each block must have 128 rows";
  if (!form->scales && (product->a.type->bits != 8 || product->b.type->bits != 8))
    return "with K doubled, this kind has only e4m3 and e5m2";
  if (form->kind->slot_bits == 8 && (product->a.type->bits != 8 || product->b.type->bits != 8))
    return "elements of 4 and 6 bits beside K of 64 are not modelled";
  // From CuTe's atoms.
  return !form->scales && product->n % (16 * blocks)
             ? "with K doubled, N must be a multiple of 16 for each block"
             : NULL;
}

static const char *check_scales(const Form *form, const Product *product) {
  const Type *type = product->scale_type;
  if (!type || (!type_is(type, "ue8m0") && strcmp(form->kind->name, "kind::mxf4nvf4") != 0))
    return "this kind has no such scales";
  if (!type_is(type, "ue8m0") && form->scales != 4 && !(form->features & FEATURE_MORE_SCALES))
    return "ue4m3 scales need four to a row";
  uint32_t count = form->scales * product->steps;
  if (product->scale_bytes[0] % count || product->scale_bytes[1] % count)
    return "a scale factor ID must be a multiple of the number of scales";
  return NULL;
}

static const char *check_instruction_descriptor(const Form *form, uint32_t bits, const Product *product) {
  const Type *a = product->a.type, *b = product->b.type;
  if (bits & reserved_bits(form))
    return "bits are set that are reserved, or not modelled";
  if (!a || !b || !product->d_type ||
      (a->bits == 16 && (a != b || (type_is_bf16(a) && product->d_type->bits == 16))))
    return "this kind has no such types";
  if (form->is_paired && product->m != TMEM_LANES && product->m != 2 * TMEM_LANES)
    return "M must be 128 or 256 for a pair of blocks";
  if (!form->is_paired && product->m != TMEM_LANES && (product->m != 64 || form->scales))
    return "M must be 128, or 64 without block scaling";
  if (!product->n || product->n > MAX_N)
    return "N must be from 8 to 256";
  bool is_coarse = (product->b.is_mn_major && b->bits <= 8) ||
                   (b->kind != KIND_FLOAT && (product->n > 32 || form->is_paired));
  if (product->n % 16 && (is_coarse || form->is_paired))
    return "N must be a multiple of 16 here";
  if (product->n % 32 && is_coarse && form->is_paired)
    return "N must be a multiple of 32 here";
  // The manual is silent on this, and CuTe's atoms insist on it.
  if (product->n % 16 && form->a_in_tensor_memory && product->m == TMEM_LANES && b->kind == KIND_FLOAT)
    return "N must be a multiple of 16 when A has 128 rows in tensor memory";
  if (product->a.is_mn_major && form->a_in_tensor_memory)
    return "A cannot be transposed in tensor memory";
  const char *problem = product->steps > 1 ? check_double_k(form, product) : NULL;
  return problem || !form->scales ? problem : check_scales(form, product);
}

// Scale s of row r is in lane r % 32 of every group, column r / 32, byte s.
static Cell scale_cell(const Product *product, bool is_b, uint32_t row, uint32_t group) {
  row += is_b ? product->first_b_scale : 0;
  return (Cell){product->scales[is_b].lane + group * GROUP_LANES + row % GROUP_LANES,
                product->scales[is_b].column + row / GROUP_LANES};
}

static void access_scales(Warp *warp, const Product *product, Access access) {
  for (uint32_t is_b = 0; is_b < 2; is_b++) {
    for (uint32_t row = 0; row < (is_b ? product->n : product->m); row++) {
      for (uint32_t group = product->first_group; group < product->end_group; group++) {
        Cell cell = scale_cell(product, is_b, row, group);
        emu_access_cells(warp, product->owner, access, cell.lane, cell.column, 1);
      }
    }
  }
}

static void access_operands(Warp *warp, unsigned lane, const Form *form, const Product *product,
                            Moment moment) {
  Access shared = {moment, lane_bit(lane), ACCESS_READ},
         cells = {moment, lane_bit(lane), ACCESS_READ | ACCESS_FOLLOWS_PIPE};
  Access result = {moment, lane_bit(lane),
                   ACCESS_WRITE | ACCESS_FOLLOWS_PIPE | (product->reads_d ? ACCESS_READ : 0)};
  Access untouched = {moment, lane_bit(lane), 0};
  if (!form->a_in_tensor_memory)
    emu_access_matrix(warp, &product->a, shared);
  emu_access_matrix(warp, &product->b, shared);
  if (form->scales)
    access_scales(warp, product, cells);
  for (uint32_t row = 0; row < product->m && !warp->cluster->fault; row++) {
    uint32_t tensor_lane = lane_of_row(product, product->d, row);
    if (form->a_in_tensor_memory)
      emu_access_cells(warp, product->owner, cells, tensor_lane, product->a_cells.column, A_COLUMNS);
    emu_access_cells(warp, product->owner, is_disabled(product, tensor_lane) ? untouched : result,
                     tensor_lane, product->d.column, product->n);
  }
}

static void read_a_from_cells(const Warp *warp, const Form *form, const Product *product, float *a) {
  Elements elements = emu_elements(warp, product->a.type);
  uint32_t slot_bits = form->kind->slot_bits,
           shift = slot_bits > product->a.type->bits ? shift_in_byte(product->a.type) : 0;
  for (uint32_t row = 0; row < product->m; row++) {
    const uint32_t *cells =
        &product->owner->tensor.cells[lane_of_row(product, product->a_cells, row)][product->a_cells.column];
    for (uint32_t bit = 0; bit < A_COLUMNS * 32; bit += slot_bits)
      *a++ = element_value(&elements, cells[bit / 32] >> (bit % 32 + shift));
  }
}

static void read_scales(Warp *warp, const Pending *pending, const Product *product, bool is_b,
                        float (*out)[MAX_N]) {
  const Form *form = pending->in->detail;
  Elements elements = emu_elements(warp, product->scale_type);
  for (size_t row = 0; row < (is_b ? product->n : product->m); row++) {
    uint64_t copies[TMEM_LANES / GROUP_LANES] = {0};
    for (uint32_t i = 0; i < product->end_group - product->first_group; i++) {
      Cell cell = scale_cell(product, is_b, (uint32_t)row, product->first_group + i);
      copies[i] = bit_field(product->owner->tensor.cells[cell.lane][cell.column],
                            8 * product->scale_bytes[is_b], 8 * form->scales);
      if (copies[i] != copies[0])
        emu_fault(warp, pending->lane, "the scales of %c differ between the four groups of 32 lanes",
                  is_b ? 'B' : 'A');
    }
    for (size_t i = 0; i < form->scales; i++)
      out[i][row] = element_value(&elements, copies[0] >> 8 * i);
  }
}

static void multiply(Warp *warp, const Pending *pending, const Product *product) {
  const Form *form = pending->in->detail;
  MatrixScratch *matrices = emu_matrices(warp->cluster);
  size_t n = product->n, k = form->kind->k;
  if (form->a_in_tensor_memory)
    read_a_from_cells(warp, form, product, matrices->a);
  else
    emu_read_matrix(warp, &product->a, 1, matrices->a, k, 1);
  emu_read_matrix(warp, &product->b, product->sign, matrices->b, 1, n);
  if (form->scales) {
    read_scales(warp, pending, product, false, matrices->a_scales);
    read_scales(warp, pending, product, true, matrices->b_scales);
  }
  uint32_t (*cells)[TMEM_COLUMNS] = product->owner->tensor.cells;
  size_t row_bytes = n * sizeof **cells;
  for (uint32_t row = 0; row < product->m; row++) {
    if (product->reads_d)
      memcpy(&matrices->d[row * n], &cells[lane_of_row(product, product->d, row)][product->d.column],
             row_bytes);
    else
      memset(&matrices->d[row * n], 0, row_bytes);
  }
  emu_multiply(warp->cluster,
               &(Multiplication){FAMILY_TCGEN05, product->m, n, k, product->a.type, product->b.type,
                                 product->d_type, product->d_type, product->scale_type, form->scales,
                                 form->d_shift, product->saturates});
  for (uint32_t row = 0; row < product->m; row++) {
    uint32_t lane = lane_of_row(product, product->d, row);
    if (!is_disabled(product, lane))
      memcpy(&cells[lane][product->d.column], &matrices->d[row * n], row_bytes);
  }
}

static void take_next_step(const Form *form, Product *product) {
  product->a.first_k = product->b.first_k += form->kind->k;
  product->a_cells.column += A_COLUMNS;
  for (size_t is_b = 0; is_b < 2; is_b++) {
    uint32_t byte = product->scale_bytes[is_b] + form->scales;
    product->scale_bytes[is_b] = byte % CELL_BYTES;
    product->scales[is_b].column += byte / CELL_BYTES * product->scale_columns[is_b];
  }
  product->reads_d = true;
}

static void finish_product(Warp *warp, const Pending *pending) {
  Product product = *(const Product *)pending->payload;
  for (uint32_t step = 0; step < product.steps; step++, take_next_step(pending->in->detail, &product))
    multiply(warp, pending, &product);
}

static bool read_operand(Warp *warp, unsigned lane, uint64_t descriptor, uint32_t steps,
                         SharedMatrix *matrix) {
  if (!emu_read_tcgen05_descriptor(warp, lane, descriptor, matrix))
    return false;
  if (!matrix->is_mn_major && matrix->width_bytes > PIECE && matrix->width_bytes < steps * 2 * PIECE)
    emu_refuse_descriptor(warp, lane, descriptor, "a swizzle that is narrower than K is not modelled");
  return !warp->cluster->fault;
}

static bool plan_product(Warp *warp, const Instr *in, unsigned lane, Product *product) {
  const Form *form = in->detail;
  uint32_t bits = (uint32_t)source(warp, in, SOURCE_INSTRUCTION)[lane];
  *product = read_instruction_descriptor(form, bits);
  const char *problem = check_instruction_descriptor(form, bits, product);
  if (problem) {
    emu_fault(warp, lane, "bad instruction descriptor 0x%08x: %s", bits, problem);
    return false;
  }
  size_t operand = 0;
  product->d = cell_at(warp, lane, operand++);
  if (form->a_in_tensor_memory)
    product->a_cells = cell_at(warp, lane, operand++);
  for (size_t is_b = 0; is_b < 2 && form->scales; is_b++) {
    product->scales[is_b] = cell_at(warp, lane, operand++);
    product->scales[is_b].lane &= 0x3FFF; // CUTLASS keeps the scale factor ID in the top two bits.
  }
  product->has_gaps = product->m < TMEM_LANES;
  product->end_group = TMEM_LANES / GROUP_LANES;
  if (product->d.lane != 0 && (product->d.lane != 16 || !product->has_gaps))
    emu_fault(warp, lane, "misaligned: an accumulator of %u rows cannot start at lane %u", product->m,
              product->d.lane);
  else if (form->a_in_tensor_memory && product->a_cells.lane != product->d.lane)
    emu_fault(warp, lane, "misaligned: A starts at lane %u, and the accumulator at lane %u",
              product->a_cells.lane, product->d.lane);
  product->reads_d = source(warp, in, SOURCE_ENABLE)[lane] & 1;
  return (form->a_in_tensor_memory ||
          read_operand(warp, lane, source(warp, in, SOURCE_A)[lane], product->steps, &product->a)) &&
         read_operand(warp, lane, source(warp, in, SOURCE_B)[lane], product->steps, &product->b);
}

// From CuTe's fragments. Each block of a pair has half of the rows of A and D, and half of the columns of B.
// With 128 rows each, the halves of N lie side by side; with 64, the second is in the upper 64 lanes, as is a
// copy of A.
static void cut_for_pair(Product *product, unsigned half_of_n) {
  product->a.rows = product->m /= 2;
  product->b.rows = product->n /= 2;
  if (product->m == TMEM_LANES) {
    product->first_b_scale = half_of_n * product->n;
    product->d.column += half_of_n * product->n;
    return;
  }
  product->a_cells.lane = product->d.lane = half_of_n * product->m;
  product->first_group = 2 * half_of_n;
  product->end_group = product->first_group + 2;
}

static void start_part(Warp *warp, unsigned lane, Moment moment, Product product, unsigned half_of_m,
                       unsigned half_of_n) {
  const Form *form = warp->in->detail;
  product.owner = product.a.owner = block_at(warp, half_of_m);
  product.b.owner = block_at(warp, half_of_n);
  if (warp->cluster->fault)
    return;
  if (form->is_paired)
    cut_for_pair(&product, half_of_n);
  for (unsigned word = 0; word < MASK_WORDS; word++)
    product.disabled[word] =
        (uint32_t)source(warp, warp->in, SOURCE_MASK + half_of_m * MASK_WORDS + word)[lane];
  Product later = product;
  for (uint32_t step = 0; step < product.steps; step++, take_next_step(form, &later))
    access_operands(warp, lane, form, &later, moment);
  emu_submit_copy_of(warp, lane, moment, &product, sizeof product, finish_product);
}

static void start_product(Warp *warp, const Instr *in) {
  FOR_EACH_LANE (lane, warp->active) {
    Product product;
    if (!plan_product(warp, in, lane, &product))
      return;
    Moment moment = emu_issue(warp, STREAM_TCGEN05);
    for (unsigned part = 0; part < blocks_of(in) * blocks_of(in); part++)
      start_part(warp, lane, moment, product, part / 2, part % 2);
  }
}

ProductShape emu_tcgen05_shape(const Instr *in, uint32_t descriptor) {
  Product product = read_instruction_descriptor(in->detail, descriptor);
  return (ProductShape){product.m, product.n, product.steps};
}

// ---- Decoding.

static void decode_scales(Decoder *d, Form *form) {
  bool is_nvfp4 = strcmp(form->kind->name, "kind::mxf4nvf4") == 0;
  ptx_required_choice(d, "block_scale");
  int vector = ptx_choice(d, "scale_vec::1X scale_vec::2X scale_vec::4X"),
      block = vector < 0 ? ptx_choice(d, "block16 block32") : -1;
  if (vector >= 0)
    ptx_need_feature(d, FEATURE_SCALE_VEC);
  form->scales = vector >= 0  ? 1U << vector
                 : block >= 0 ? form->kind->k / (16U << block)
                 : is_nvfp4   ? 0
                              : form->kind->scales;
  if (form->scales != form->kind->scales && !(is_nvfp4 && form->scales == 4))
    ptx_reject(d, "the size of the scale vector is missing, or does not go with this kind");
  ptx_operands(d, "aa");
}

static void decode_mma(Decoder *d) {
  Form *form = NEW(d->loader->arena, Form, 1);
  d->in->detail = form;
  d->loader->module->uses_matrices = true;
  ptx_decode_cta_group(d);
  form->is_paired = d->in->flags & FLAG_PAIRED;
  for (size_t i = 0; i < COUNT_OF(kinds) && !form->kind; i++)
    form->kind = ptx_take(d, kinds[i].name) ? &kinds[i] : NULL;
  if (!form->kind) {
    ptx_reject(d, "a .kind is needed");
    return;
  }
  if (strcmp(form->kind->name, "kind::i8") == 0)
    ptx_need_feature(d, FEATURE_TCGEN05_I8);
  ptx_take(
      d, "collector::a::fill collector::a::use collector::a::lastuse collector::a::discard"); // Only a hint.
  if (ptx_take(d, "collector::b::fill collector::b::use collector::b::lastuse collector::b::discard"))
    ptx_need_feature(d, FEATURE_COLLECTOR_B);
  form->features = d->loader->module->target.features;
  form->a_in_tensor_memory = ptx_next_is(d, OPERAND_ADDRESS);
  if (form->a_in_tensor_memory)
    ptx_constant_source(d, 0);
  ptx_operands(d, form->a_in_tensor_memory ? "alu" : "llu");
  if (form->kind->scales)
    decode_scales(d, form);
  if (!form->kind->scales && ptx_next_is(d, OPERAND_VECTOR))
    ptx_sources(d, emu_type("b32"), (size_t)blocks_of(d->in) * MASK_WORDS);
  while (d->src.count < SOURCE_ENABLE)
    ptx_constant_source(d, 0);
  ptx_operands(d, "p");
  if (form->kind->slot_bits >= 16 && ptx_peek(d)) {
    ptx_need_feature(d, FEATURE_SCALE_INPUT_D);
    form->d_shift = (uint32_t)ptx_immediate(d, 0, 15);
  }
}

const Opcode ptx_tcgen05_mma_opcodes[] = {
    {"tcgen05.mma", NULL, "a", .execute = start_product, .decode = decode_mma, .features = FEATURE_TCGEN05},
    {0},
};
