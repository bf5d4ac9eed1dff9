#include "Analysis/narrowness.h"

#include "Analysis/roots.h"
#include "IR/descriptors.h"
#include "Layout/shared.h"
#include "Support/text.h"

#include <string.h>

enum { MOST_ALIGNMENT = 7, JIT_MULTIPLE = 16 }; // The JIT tells the compiler of multiples of that.

typedef struct {
  Compile *c;
  const AxisTable *axes;
  Op op;
  int wanted_bytes;
  Map visited, in_mask;
  ValueList suspects;
} Inquiry;

//===--- The suspects ---===//

// Whether the analysis can learn nothing of the op's result from its operands.
static bool is_opaque(Op op) {
  return accesses_memory(op) || kind_of(op) == OP_FIELD ||
         (region_count(op) && class_of(op) != CLASS_CONTROL);
}

static bool is_suspect(Value value) {
  if (ty_of(value) == TY_NONE || ty_of(value) == TY_I1 || ty_is_float(ty_of(value)))
    return false;
  bool is_quotient = defined_by(value, OP_DIVSI) || defined_by(value, OP_DIVUI);
  return is_parameter(value) || (is_quotient && !is_tensor(value)) ||
         (!is_null(definer(value)) && is_opaque(definer(value)));
}

static void add_sources(Arena *arena, Value value, ValueList *work) {
  Op op = owner_of(value);
  Value one, other;
  if (kind_of(op) == OP_FOR && same_value(value, counter_of(op))) {
    PUSH(arena, *work, get_lower_bound(op));
    PUSH(arena, *work, get_step(op));
  } else if (!region_count(op) && !is_opaque(op)) {
    FOR_EACH_OPERAND (source, all_operands(op))
      PUSH(arena, *work, source);
  } else if (find_alternatives(value, &one, &other)) {
    PUSH(arena, *work, one);
    PUSH(arena, *work, other);
  }
}

static void find_suspects(Inquiry *q, Value start) {
  Arena *arena = q->c->arena;
  ValueList work = {0};
  PUSH(arena, work, start);
  while (work.count) {
    Value value = work.at[--work.count];
    if (!value.ptr || map_get(&q->visited, value.ptr))
      continue;
    map_set(&q->visited, value.ptr, q);
    if (is_suspect(value)) {
      PUSH(arena, q->suspects, value);
      map_set(&q->in_mask, value.ptr, same_value(start, accessed_pointer(q->op)) ? NULL : q);
    }
    add_sources(arena, value, &work);
  }
}

//===--- Trying assumptions ---===//

// In bytes, with fewer demands from each to the next.
typedef struct {
  int masked, unmasked, unaligned;
} Widths;

static Widths widths_assuming(const Inquiry *q, Assumptions assumed) {
  Arena arena = {0};
  AxisTable axes = analyse_axes_assuming(&arena, function_around(q->op), assumed);
  Access access = describe_access(q->c, &axes, q->op);
  access.most_bytes = q->wanted_bytes;
  Widths widths;
  access.steady = access.mask.ptr ? axis_constant_bits(axis_of(&axes, access.mask)) : ~0U;
  widths.masked = access_widest_bytes(&access);
  access.steady = ~0U;
  widths.unmasked = access_widest_bytes(&access);
  Axis aligned = *access.address;
  aligned.origin_alignment = MOST_ALIGNMENT;
  for (int bit = 0; bit < aligned.bits; bit++)
    aligned.step[bit].alignment = MOST_ALIGNMENT;
  access.address = &aligned;
  widths.unaligned = access_widest_bytes(&access);
  arena_free(&arena);
  return widths;
}

// Parameters come last, so that they are the last to be let go: they are the easiest to mend.
static Assumptions all_aligned(const Inquiry *q, int alignment) {
  Assumptions assumed = {0}, of_parameters = {0};
  FOR_EACH (value, q->suspects) {
    Assumption assumption = {value, ty_of(value) == TY_POINTER ? log2_of(q->wanted_bytes) : alignment, false};
    if (axis_alignment(axis_of(q->axes, value), 0) >= assumption.alignment)
      continue;
    if (is_parameter(value))
      PUSH(q->c->arena, of_parameters, assumption);
    else
      PUSH(q->c->arena, assumed, assumption);
  }
  FOR_EACH (assumption, of_parameters)
    PUSH(q->c->arena, assumed, assumption);
  return assumed;
}

static Assumptions least_that_reach(const Inquiry *q, int bytes) {
  int alignment = log2_of(bytes / pointee_bytes(accessed_pointer(q->op)));
  while (alignment < MOST_ALIGNMENT && widths_assuming(q, all_aligned(q, alignment)).masked < bytes)
    alignment++;
  Assumptions assumed = all_aligned(q, alignment), needed = {0};
  FOR_EACH_AT (assumption, assumed) {
    Assumption tried = *assumption;
    assumption->alignment = 0;
    if (widths_assuming(q, assumed).masked < bytes) {
      *assumption = tried;
      PUSH(q->c->arena, needed, tried);
    }
  }
  return needed;
}

//===--- Saying it ---===//

// A descriptor's extent is known by what it was made from.
static Value as_written(Value value) {
  Op op = definer(value);
  if (kind_of(op) != OP_FIELD)
    return value;
  Value given = descriptor_field(get_descriptor(op), (int)int_attr(op, ATTR_INDEX, 0));
  return given.ptr ? given : value;
}

static const char make_it_in_the_kernel[] =
    "make the descriptor in the kernel, from extents and strides that are multiples of 16";

// The name of the descriptor from the host that `value` is an extent or a stride of; or NULL. Triton may have
// taken the descriptor apart already, and then only the parameters' names tell.
static const char *host_descriptor_of(Arena *arena, Value value) {
  if (!is_parameter(value) || ty_of(value) == TY_POINTER)
    return NULL;
  const char *name = parameter_name(arena, value);
  for (int i = 0; i < number_of(value); i++) {
    Value other = argument(defining_block(value), i);
    const char *whole = parameter_name(arena, other);
    if (is_descriptor(other) && number_of(value) < i + last_field(descriptor_rank(other)))
      return whole;
    if (ty_of(other) == TY_POINTER &&
        (strcmp(name, whole) == 0 || has_prefix(name, arena_format(arena, "%s.s", whole))))
      return whole;
  }
  return NULL;
}

static const char *name_of(Arena *arena, Value value) {
  if (host_descriptor_of(arena, value))
    return arena_format(arena, "the shape of %s", host_descriptor_of(arena, value));
  if (is_parameter(value))
    return parameter_name(arena, value);
  Op op = owner_of(value);
  return arena_format(arena, "the value %s at %s", accesses_memory(op) ? "loaded" : "computed",
                      line_text(arena, loc_of(op)));
}

static Reason why_unaligned(const Inquiry *q, Assumption needed) {
  Arena *arena = q->c->arena;
  Value value = as_written(needed.value);
  const char *name = name_of(arena, value);
  int multiple = 1 << needed.alignment;
  bool is_pointer = ty_of(value) == TY_POINTER;
  Reason why = {0};
  if (is_pointer)
    why.cause = arena_format(arena, "%s is not known to be aligned to %d bytes", name, multiple);
  else
    why.cause = arena_format(arena, "its %s depends on %s, which is not known to be a multiple of %d",
                             map_get(&q->in_mask, needed.value.ptr) ? "mask" : "address", name, multiple);
  // tl.multiple_of leaves no trace on a parameter, so arithmetic must say it.
  const char *rounding = arena_format(arena, "write %s = %s // %d * %d", name, name, multiple, multiple);
  if (!is_parameter(value))
    why.fix = arena_format(arena, "tl.multiple_of(..., %d) on %s, if it is one", multiple, name);
  else if (host_descriptor_of(arena, value))
    why.fix = make_it_in_the_kernel;
  else if (is_pointer)
    why.fix = arena_format(arena, "let %s start at a multiple of %d bytes", name, JIT_MULTIPLE);
  else if (multiple < JIT_MULTIPLE)
    why.fix = arena_format(arena, "pad %s to a multiple of %d, or to one of %d and %s", name, JIT_MULTIPLE,
                           multiple, rounding);
  else if (multiple == JIT_MULTIPLE)
    why.fix = arena_format(arena, "pad %s to a multiple of %d", name, multiple);
  else
    why.fix = arena_format(arena, "pad %s to a multiple of %d, and %s", name, multiple, rounding);
  return why;
}

static Reason blame_alignments(const Inquiry *q, int bytes) {
  Text cause = {.arena = q->c->arena}, fix = {.arena = q->c->arena};
  Assumptions needed = least_that_reach(q, bytes);
  FOR_EACH (assumption, needed) {
    Reason why = why_unaligned(q, assumption);
    if (strstr(text_chars(&cause), why.cause))
      continue; // Two values of one line.
    text_printf(&cause, "%s%s", cause.length ? "; " : "", why.cause);
    text_printf(&fix, "%s%s", fix.length ? "; and " : "", why.fix);
  }
  return (Reason){cause.chars, fix.chars};
}

static Reason blame_strides(const Inquiry *q, int bytes_now) {
  Arena *arena = q->c->arena;
  Text names = {.arena = arena};
  FOR_EACH (value, q->suspects) {
    if (!is_parameter(value) || ty_of(value) == TY_POINTER)
      continue;
    Assumptions assumed = all_aligned(q, MOST_ALIGNMENT);
    PUSH(arena, assumed, (Assumption){.value = value, .is_one = true});
    if (widths_assuming(q, assumed).unaligned <= bytes_now)
      continue;
    const char *descriptor = host_descriptor_of(arena, value);
    if (descriptor)
      return (Reason){arena_format(arena, "nothing is known of the strides of %s", descriptor),
                      make_it_in_the_kernel};
    text_printf(&names, "%s%s", names.length ? " or " : "", parameter_name(arena, value));
  }
  if (!names.length)
    return NO_REASON;
  return (Reason){arena_format(arena, "its elements are not neighbours unless %s is 1", names.chars),
                  arena_format(arena, "make the tensor contiguous there, so that %s is 1", names.chars)};
}

// What the next element in memory would be, if the access were twice as wide.
static Reason blame_steps(const Access *access, int bytes_now) {
  for (int bit = 0; bit < access->address->bits; bit++)
    if (!access->address->step[bit].exact && access->address->step[bit].size == bytes_now)
      return (Reason){
          "its offsets may jump between neighbours, as after %, tl.where or a narrow integer type",
          "tl.max_contiguous(tl.multiple_of(offsets, n), n), if they come in aligned runs of n"};
  for (int bit = 0; bit < access->address->bits; bit++)
    if (access->address->step[bit].exact && access->address->step[bit].size == 2 * (int64_t)bytes_now &&
        bytes_now == access->element_bytes)
      return (Reason){"it takes every second element",
                      "access whole rows, and use tl.split or tl.join for the pairs"};
  return (Reason){"no more of its elements are known to be neighbours", NULL};
}

Reason why_narrow(Compile *c, const AxisTable *axes, Op op, int wanted_bytes) {
  Access access = describe_access(c, axes, op);
  Inquiry q = {c, axes, op, wanted_bytes, .visited.arena = c->arena, .in_mask.arena = c->arena};
  find_suspects(&q, access.pointer);
  find_suspects(&q, access.mask);
  int now = access_widest_bytes(&access);
  Widths best = widths_assuming(&q, all_aligned(&q, MOST_ALIGNMENT));
  if (best.masked > now) {
    Reason why = blame_alignments(&q, best.masked);
    return why.cause ? why : (Reason){"its neighbours in memory are not neighbours in shared memory", NULL};
  }
  if (best.unmasked > now)
    return (Reason){"its mask may differ between neighbours",
                    arena_format(c->arena, "mask whole runs of %d elements, and use tl.where for the rest",
                                 best.unmasked / access.element_bytes)};
  if (best.unaligned > now)
    return (Reason){arena_format(c->arena,
                                 "a constant stride or offset, or a program's number, leaves its rows "
                                 "unaligned to %d bytes",
                                 best.unaligned),
                    arena_format(c->arena, "pad so that each row starts at a multiple of %d elements",
                                 best.unaligned / access.element_bytes)};
  Reason strided = blame_strides(&q, now);
  return strided.cause ? strided : blame_steps(&access, now);
}
