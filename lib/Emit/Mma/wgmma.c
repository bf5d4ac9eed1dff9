// Version 3. NVVM's op cannot take A from registers, so wgmma is inline PTX.
//
// A wgmma goes on writing its accumulator's registers after its statement has ended, and LLVM knows nothing
// of that. Much of this file keeps LLVM from copying or reusing those registers before the wait.
#include "Emit/Mma/generations.h"
#include "Support/text.h"

enum { A_WORDS = 4 }; // Of one instruction.

enum { MOST_PENDING = 63 }; // That a wait can name. To wait for more groups is always safe.
enum { MMAS_PER_REGISTER = 16 };

static const uint32_t swizzle_codes[] = {0, 3U << 30, 2U << 30, 1U << 30};

// ptxas follows accumulators by register, so they keep the type that the instruction gives them.
static Words accumulator_registers(Builder *b, int count, Node **values) {
  return values[0]->type == TY_F16 ? pack(b, count, values) : (Words){count, (Ty)values[0]->type, values};
}

static void accumulator_values(Builder *b, Words registers, Ty ty, int count, Node **values) {
  if (ty == TY_F16)
    unpack(b, registers, ty, count, values);
  else
    for (int i = 0; i < count; i++)
      values[i] = registers.at[i];
}

typedef enum { OVERWRITTEN, UPDATED, COPIED } Update;

// Runs `text`, whose first operands are `registers`. If they are copied, its last are the old ones.
static void update_registers(Emitter *e, const char *text, Words registers, Update update, const char *more,
                             int count, Node *const *inputs) {
  Builder *b = e->b;
  Text constraints = {.arena = b->arena};
  Node **in = new_nodes(e, count + registers.count);
  char letter = registers.ty == TY_F32 ? 'f' : 'r';
  for (int i = 0; i < registers.count; i++)
    text_printf(&constraints, "%s=%s%c", i ? "," : "", update == COPIED ? "&" : "", letter);
  text_printf(&constraints, "%s", more);
  for (int i = 0; i < count; i++)
    in[i] = inputs[i];
  for (int i = 0; update != OVERWRITTEN && i < registers.count; i++) {
    if (update == COPIED)
      text_printf(&constraints, ",%c", letter);
    else
      text_printf(&constraints, ",%d", i);
    in[count++] = registers.at[i];
  }
  Node *all = effect(b, uniform_struct_type(b, registers.count, registers.ty),
                     assembly(b, text, text_chars(&constraints), true), count, in);
  for (int i = 0; i < registers.count; i++)
    registers.at[i] = member_of(b, all, i, registers.ty);
}

// After this, `registers` are distinct and are not moved or computed
// any earlier, and `kept` have not been reused.
static void pin_registers(Emitter *e, Words registers, Words kept) {
  Text constraints = {.arena = e->c->arena};
  for (int i = 0; i < kept.count; i++)
    text_printf(&constraints, ",r");
  update_registers(e, "", registers, UPDATED, text_chars(&constraints), kept.count, kept.at);
}

// Where LLVM needs a copy it may choose any edge between statements, even one on which the accumulator is in
// flight. One that crosses such an edge is therefore moved to registers of its own, and out after its wait;
// they then clash with nothing. ptxas removes the moves.
static void move_registers(Emitter *e, Words registers) {
  Text text = {.arena = e->c->arena};
  for (int i = 0; i < registers.count; i++)
    text_printf(&text, "%smov.b32 $%d, $%d;", i ? "\n\t" : "", i, registers.count + i);
  update_registers(e, text_chars(&text), registers, COPIED, "", 0, NULL);
}

static bool is_wgmma(Op op) { return completion_of(op) == DONE_AT_GROUP_WAIT; }

Node **nodes_entering_loop(Emitter *e, Value initial, Value carried) {
  Op user = only_user(carried);
  if (!is_wgmma(user) || !has_attr(user, ATTR_LAGS))
    return nodes_of(e, initial);
  int count = node_count(e, initial);
  Node **acc = copy_nodes(e, count, nodes_of(e, initial));
  Words registers = accumulator_registers(e->b, count, acc);
  move_registers(e, registers);
  accumulator_values(e->b, registers, ty_of(initial), count, acc);
  return acc;
}

// The text and the inputs of one statement.
typedef struct {
  Text text, constraints;
  VEC(Node *) in;
  int outputs;
} Sequence;

static void add_input(Sequence *s, const char *before, char constraint, Node *node) {
  size_t index = 0;
  while (index < s->in.count && s->in.at[index] != node)
    index++;
  if (index == s->in.count) {
    PUSH(s->text.arena, s->in, node);
    text_printf(&s->constraints, ",%c", constraint);
  }
  text_printf(&s->text, "%s$%zu", before, (size_t)s->outputs + index);
}

// Where each warpgroup's part of an operand starts.
static BitMap warpgroup_starts(const MmaPlan *plan, MmaOperand which) {
  Layout layout = fragment_layout(plan, which);
  BitMap starts = {0};
  for (int bit = 0; bit < plan->dot.warp_bits; bit++)
    bitmap_push(&starts, bit < WARPGROUP_BITS ? 0 : layout.thread.image[LANE_BITS + bit]);
  return starts;
}

// One MMA, as a thread's share of instructions.
typedef struct {
  Op op;
  const MmaPlan *plan;
  int m_step_bits, n_step_bits; // From one instruction's tile to the thread's next.
  int m_count, n_count, k_count;
  Words a_words; // None if A is in shared memory.
  MatrixDescriptor a, b;
} Steps;

static Steps plan_steps(Emitter *e, Op op, const MmaPlan *plan) {
  const int *bits = plan->dot.bits;
  Steps steps = {.op = op,
                 .plan = plan,
                 .m_step_bits = plan->m_bits + plan->warp_bits[DIM_M],
                 .n_step_bits = plan->n_bits + plan->warp_bits[DIM_N]};
  steps.m_count = 1 << max_int(bits[DIM_M] - steps.m_step_bits, 0);
  steps.n_count = 1 << max_int(bits[DIM_N] - steps.n_step_bits, 0);
  steps.k_count = (1 << bits[DIM_K]) / plan->form->k;
  BitMap b_starts = warpgroup_starts(plan, MMA_B);
  steps.b = describe_matrix(e, plan, op, MMA_B, swizzle_codes, &b_starts);
  if (is_tensor(get_a(op))) {
    Layout layout = fragment_layout(plan, MMA_A);
    steps.a_words = pack(e->b, layout_registers(&layout), nodes_in(e, get_a(op), &layout));
  } else {
    BitMap a_starts = warpgroup_starts(plan, MMA_A);
    steps.a = describe_matrix(e, plan, op, MMA_A, swizzle_codes, &a_starts);
  }
  return steps;
}

// The signs of A and B, which integers lack; and whether each is transposed, which only 16-bit types can be.
static void write_modifiers(Sequence *s, const Steps *steps) {
  Ty ty = steps->plan->dot.a;
  if (ty != TY_I8)
    text_printf(&s->text, ", 1, 1");
  if (ty_bits(ty) != 16)
    return;
  if (!steps->a_words.count)
    text_printf(&s->text, ", %d", steps->a.transposed);
  text_printf(&s->text, ", %d", steps->b.transposed);
}

static void write_a(Emitter *e, Sequence *s, const Steps *steps, int m, int k) {
  const MmaPlan *plan = steps->plan;
  if (!steps->a_words.count) {
    uint32_t index = operand_index(plan, MMA_A, DIM_M, m << steps->m_step_bits) |
                     operand_index(plan, MMA_A, DIM_K, k * plan->form->k);
    add_input(s, ", ", 'l', matrix_descriptor_at(e, &steps->a, index));
    return;
  }
  for (int i = 0; i < A_WORDS; i++)
    add_input(s, i ? ", " : ", {", 'r', steps->a_words.at[(k * steps->m_count + m) * A_WORDS + i]);
  text_printf(&s->text, "}");
}

static void write_steps(Emitter *e, Sequence *s, const Steps *steps) {
  const MmaPlan *plan = steps->plan;
  const char *instruction = plan_instruction(e->c->arena, plan);
  int tiles = steps->m_count * steps->n_count, registers_per_tile = s->outputs / tiles;
  for (int tile = 0; tile < tiles; tile++)
    for (int k = 0; k < steps->k_count; k++) {
      int m = tile / steps->n_count, n = tile % steps->n_count;
      text_printf(&s->text, "\n\t%s {", instruction);
      for (int i = 0; i < registers_per_tile; i++)
        text_printf(&s->text, "%s$%d", i ? ", " : "", tile * registers_per_tile + i);
      text_printf(&s->text, "}");
      write_a(e, s, steps, m, k);
      uint32_t b_index = operand_index(plan, MMA_B, DIM_N, n << steps->n_step_bits) |
                         operand_index(plan, MMA_B, DIM_K, k * plan->form->k);
      add_input(s, ", ", 'l', matrix_descriptor_at(e, &steps->b, b_index));
      add_input(s, ", ", 'b', accumulates(e, steps->op, k));
      write_modifiers(s, steps);
      text_printf(&s->text, ";");
    }
}

void emit_wgmma(Emitter *e, Op op, const MmaPlan *plan) {
  Builder *b = e->b;
  Layout layout = fragment_layout(plan, MMA_ACC), own = layout_of(e->c, result_of(op));
  int count = layout_registers(&layout);
  Node **acc = copy_nodes(e, count, nodes_in(e, get_acc(op), &layout));
  Words registers = accumulator_registers(b, count, acc);
  Steps steps = plan_steps(e, op, plan);

  bool overwrite = has_attr(op, ATTR_OVERWRITE);
  bool starts_chain = is_wgmma(only_user(result_of(op))) && !is_wgmma(definer(get_acc(op)));
  if (starts_chain && !overwrite && !has_attr(op, ATTR_LAGS))
    move_registers(e, registers);
  if (steps.a_words.count)
    pin_registers(e, steps.a_words, (Words){0});
  map_set(&e->wgmma_a_words, op.ptr, arena_copy(b->arena, &steps.a_words, sizeof steps.a_words));

  // LLVM may copy registers between any two statements, so the fence and all the steps are one.
  Sequence s = {.text.arena = b->arena, .constraints.arena = b->arena, .outputs = registers.count};
  text_printf(&s.text, "wgmma.fence.sync.aligned;");
  write_steps(e, &s, &steps);
  begin_turn(e, op);
  update_registers(e, text_chars(&s.text), registers, overwrite ? OVERWRITTEN : UPDATED,
                   text_chars(&s.constraints), (int)s.in.count, s.in.at);
  statement(b, "nvvm.wgmma.commit.group.sync.aligned");
  end_turn(e, op);
  accumulator_values(b, registers, plan->dot.acc, count, acc);
  bind_nodes(e, result_of(op), renamed(e, acc, &layout, &own));
}

// The registers in which A was given to the MMAs that made this accumulator.
static Words words_in_flight(Emitter *e, Value accumulator) {
  VEC(Node *) all = {0};
  for (Op mma = definer(accumulator); kind_of(mma) == OP_MMA; mma = definer(get_acc(mma))) {
    const Words *words = map_get(&e->wgmma_a_words, mma.ptr);
    for (int i = 0; words && i < words->count; i++)
      PUSH(e->c->arena, all, words->at[i]);
  }
  return (Words){(int)all.count, TY_I32, all.at};
}

void emit_wait_wgmma(Emitter *e, Op op) {
  Builder *b = e->b;
  FOR_EACH_OPERAND (tensor, get_work(op))
    compute_now(e, tensor);
  // ptxas would hoist the wait above that work. It moves nothing across this, which only counts an event.
  if (get_work(op).count)
    effect(b, TY_NONE, assembly(b, "pmevent 15;", "", true), 0, NULL);
  if (has_attr(op, ATTR_PENDING))
    statement(b, "nvvm.wgmma.wait.group.sync.aligned {group = %d : i64}",
              min_int((int)int_attr(op, ATTR_PENDING, 0), MOST_PENDING));
  Value given = get_acc(op);
  if (!given.ptr)
    return;
  int count = node_count(e, given);
  Node **acc = copy_nodes(e, count, nodes_of(e, given));
  Words registers = accumulator_registers(b, count, acc);
  pin_registers(e, registers, words_in_flight(e, given));
  bool comes_from_one_mma = is_wgmma(definer(given)) && !is_wgmma(definer(get_acc(definer(given))));
  // LLVM's time grows with the square of the number of values that a register holds in turn.
  bool is_due_for_change = e->wgmma_a_words.count % MMAS_PER_REGISTER == 0;
  if (!comes_from_one_mma || is_due_for_change)
    move_registers(e, registers);
  accumulator_values(b, registers, ty_of(given), count, acc);
  bind_nodes(e, result_of(op), acc);
}
