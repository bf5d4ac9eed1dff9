#include "Analysis/dependence.h"

#include "Analysis/distinct.h"
#include "IR/descriptors.h"

// Of the threads that hold an element, all load it, and only the first does anything else.
static void find_owners(const Compile *c, Footprint *footprint) {
  Value pointer = accessed_pointer(footprint->op);
  Layout layout = layout_replicated(thread_bits(c));
  if (is_tensor(pointer) && !get_layout(pointer, &layout))
    return;
  footprint->owners = layout.thread;
  footprint->has_owners = kind_of(footprint->op) != OP_LOAD || !bitmap_idle(&layout.thread);
}

Footprint footprint_of(const Compile *c, Op op) {
  Footprint footprint = {.op = op,
                         .accesses = accesses_memory(op),
                         .writes = writes_memory(op),
                         .acquires = acquires(op),
                         .releases = releases(op),
                         .by_tma = is_tma_access(op)};
  if (!footprint.accesses)
    return footprint;
  Value pointer = accessed_pointer(op);
  footprint.roots = pointer_roots(pointer);
  if (!is_global_access(op))
    return footprint;
  footprint.element_bytes = pointee_bytes(pointer);
  if (is_in_combiner(op)) {
    footprint.address.loose = 1; // Its scalars differ from element to element.
    return footprint;
  }
  footprint.address = linear_form(pointer);
  find_owners(c, &footprint);
  return footprint;
}

// Two updates of one kind give the same memory in either order.
static bool commute(Op a, Op b) {
  OpKind kind = kind_of(a);
  if (kind != kind_of(b))
    return false;
  if (kind == OP_ATOMIC_RMW) {
    int64_t update = int_attr(a, ATTR_ATOMIC_RMW_OP, 0);
    return update != RMW_EXCH && update == int_attr(b, ATTR_ATOMIC_RMW_OP, 0) &&
           ty_of(result_of(a)) == ty_of(result_of(b)) && !is_used(result_of(a)) && !is_used(result_of(b));
  }
  if (kind != OP_TMA_STORE && kind != OP_DESCRIPTOR_REDUCE)
    return false;
  int64_t reduction = int_attr(a, ATTR_KIND, 0);
  return reduction && reduction == int_attr(b, ATTR_KIND, 0) &&
         mlirTypeEqual(type_of(accessed_pointer(a)), type_of(accessed_pointer(b)));
}

static Value coordinate(Op access, int dim) {
  return takes_input(access, IN_Y_OFFSET) ? get_y_offset(access) : operand_at(get_indices(access), dim);
}

// A cluster's slice or a panel lies within the whole block from its coordinates.
static Gap coordinate_gap(Op a, Op b, int dim, Op loop) {
  Linear of_a = linear_form(coordinate(a, dim));
  Linear of_b = linear_form(coordinate(b, dim));
  return linear_gap(&of_a, &of_b, loop);
}

static bool share_a_descriptor(Op a, Op b, Op loop) {
  Value descriptor = accessed_pointer(a);
  return same_value(descriptor, accessed_pointer(b)) && (is_null(loop) || !is_defined_in(loop, descriptor));
}

static Meeting meeting_of_blocks(Op a, Op b, Op loop) {
  if (!share_a_descriptor(a, b, loop))
    return MEET_PERHAPS;
  Shape block = descriptor_block(get_descriptor(a));
  const Linear corner = {0};
  int first_known = moves_rows(a) || moves_rows(b) ? 1 : 0;
  for (int dim = first_known; dim < block.rank; dim++) {
    int extent = 1 << block.bits[dim];
    if (linear_never_meet(&corner, extent, &corner, extent, coordinate_gap(a, b, dim, loop)))
      return block.rank == 1 ? MEET_NEVER : MEET_IF_ROWS_OVERLAP;
  }
  return MEET_PERHAPS;
}

static Meeting meeting_of_pointers(const Footprint *a, const Footprint *b, Op loop) {
  Gap gap = linear_gap(&a->address, &b->address, loop);
  if (linear_never_meet(&a->address, a->element_bytes, &b->address, b->element_bytes, gap))
    return MEET_NEVER;
  if (!a->has_owners || !b->has_owners || !bitmap_equal(&a->owners, &b->owners))
    return MEET_PERHAPS;
  uint32_t deciding = bitmap_span(&a->owners); // None, if the first thread does it all.
  uint32_t agreed = 0;
  if (a->element_bytes == b->element_bytes)
    agreed = linear_bits_that_agree(&a->address, &b->address, a->element_bytes, gap);
  return deciding & ~agreed ? MEET_PERHAPS : MEET_IN_ONE_THREAD;
}

Meeting meeting_of(const Footprint *earlier, const Footprint *later, Op loop) {
  if (!earlier->accesses || !later->accesses || (!earlier->writes && !later->writes))
    return MEET_NEVER;
  if (earlier->writes && later->writes && commute(earlier->op, later->op))
    return MEET_NEVER;
  if (earlier->element_bytes && later->element_bytes)
    return meeting_of_pointers(earlier, later, loop);
  if (!earlier->element_bytes && !later->element_bytes)
    return meeting_of_blocks(earlier->op, later->op, loop);
  return MEET_PERHAPS;
}

bool meets_itself_in_place(const Footprint *access, Op loop) {
  if (access->element_bytes) {
    const Linear *address = &access->address;
    Gap gap = linear_gap(address, address, loop);
    return linear_bits_that_agree(address, address, access->element_bytes, gap) == low_mask(address->bits);
  }
  if (moves_rows(access->op) || !share_a_descriptor(access->op, access->op, loop))
    return false;
  Shape block = descriptor_block(get_descriptor(access->op));
  for (int dim = 0; dim < block.rank; dim++)
    if (coordinate_gap(access->op, access->op, dim, loop).period_bits < block.bits[dim])
      return false;
  return true;
}

static bool all_pairs_are(const Footprint *a, const Footprint *b, bool (*apart)(Value, Value)) {
  if (!a->accesses || !b->accesses || a->roots.anywhere || b->roots.anywhere)
    return false;
  for (int i = 0; i < a->roots.count; i++)
    for (int j = 0; j < b->roots.count; j++)
      if (!apart(a->roots.at[i], b->roots.at[j]))
        return false;
  return true;
}

bool take_promise(Compile *c, const Footprint *a, const Footprint *b) {
  if (!all_pairs_are(a, b, are_promised_apart))
    return false;
  for (int i = 0; i < a->roots.count; i++)
    for (int j = 0; j < b->roots.count; j++)
      rely_on_promise(c, a->roots.at[i], b->roots.at[j]);
  return true;
}

bool is_promise_taken(const Footprint *a, const Footprint *b) {
  return all_pairs_are(a, b, are_relied_apart);
}

bool must_follow(Compile *c, const Footprint *earlier, const Footprint *later, Op loop) {
  if ((earlier->acquires && later->accesses) || (earlier->accesses && later->releases))
    return true;
  return meeting_of(earlier, later, loop) != MEET_NEVER && !take_promise(c, earlier, later);
}

static bool differ(Value parameter, Value other) { return !same_value(parameter, other); }

// Such as "the atomic on dq at k.py:16".
static const char *access_text(Arena *arena, Op op) {
  const char *what = is_atomic(op) ? "atomic on" : "store to";
  const char *names = root_names(arena, accessed_pointer(op));
  return arena_format(arena, "the %s %s at %s", what, names ? names : "a computed address",
                      line_text(arena, loc_of(op)));
}

Reason why_not_passed(Arena *arena, Op op) {
  const char *line = line_text(arena, loc_of(op));
  if (is_foreign(op))
    return (Reason){
        arena_format(arena, "the impure assembly or external call at %s may wait for memory", line),
        "is_pure=True, if it touches no memory"};
  if (is_volatile(op))
    return (Reason){arena_format(arena, "the volatile load at %s may wait for other threads", line),
                    "drop volatile=True, or move that load out of the loop"};
  if (kind_of(op) == OP_BARRIER)
    return (Reason){arena_format(arena, "no load passes the barrier at %s", line),
                    "remove it: a program's own accesses stay in order without one"};
  if (kind_of(op) == OP_GRID_DEPENDENCY_WAIT)
    return (Reason){arena_format(arena, "no load passes the wait at %s", line), "wait before the loop"};
  const char *cause = arena_format(arena, "%s synchronises with other threads", access_text(arena, op));
  if (acquires(op) && int_attr(op, ATTR_SEM, ORDER_ACQ_REL) == ORDER_RELAXED)
    return (Reason){cause, "move that wait out of the loop"};
  return (Reason){cause, "give it sem=\"relaxed\", unless it guards other data"};
}

Reason why_ordered(Arena *arena, const Footprint *earlier, const Footprint *load) {
  if (earlier->acquires)
    return why_not_passed(arena, earlier->op);
  const char *write = access_text(arena, earlier->op);
  if (all_pairs_are(earlier, load, differ)) {
    const char *loaded = root_names(arena, accessed_pointer(load->op));
    return (Reason){arena_format(arena, "%s may overlap %s", write, loaded),
                    "pass tensors that share no allocation; outside the JIT, promise that they are distinct"};
  }
  if (earlier->roots.anywhere || load->roots.anywhere)
    return (Reason){
        arena_format(arena, "%s may overlap it, since a computed address may lead anywhere", write),
        "pass the tensors as parameters, and compute offsets instead of pointers"};
  return (Reason){arena_format(arena, "the loop also writes to that memory, by %s", write),
                  "write to a separate tensor, or after the loop"};
}
