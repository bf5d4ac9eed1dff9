// Tells `explain` what became of each access to global memory: how it travels, how wide it is, and why it is
// no wider.
#include "Analysis/narrowness.h"
#include "Analysis/roots.h"
#include "Emit/Memory/memory.h"
#include "IR/glue.h"

#include <string.h>

// A thread that needs fewer instructions than this loses little by narrow ones.
enum { FEWEST_SLOW_INSTRUCTIONS = 4 };
// To find a cause takes several analyses of the whole kernel, so a generated one must not ask without end.
enum { MOST_INQUIRIES = 64 };

static AccessReport describe(Compile *c, Op op) {
  Value pointer = accessed_pointer(op);
  AccessReport report = {.location = location_text(c->arena, loc_of(op)),
                         .kind = writes_memory(op) ? "store" : "load",
                         .parameter = root_names(c->arena, pointer),
                         .trips_ahead = (uint32_t)int_attr(op, MARK_TRIPS_AHEAD, 0)};
  if (is_tma_access(op)) {
    report.description = tile_text(c->arena, shape_of(get_view(op)), ty_of(get_view(op)));
    report.transport = "TMA";
    return report;
  }
  Ty element = ty_of_type(ir_pointer_pointee(element_type(type_of(pointer))));
  report.description = tile_text(c->arena, shape_of(pointer), element);
  if (is_atomic(op))
    report.kind = "atomic";
  if (kind_of(op) == OP_COPY)
    report.transport = "cp.async";
  else if (kind_of(op) == OP_ATOMIC_RMW || kind_of(op) == OP_ATOMIC_CAS)
    report.transport = "atom.global";
  else
    report.transport = writes_memory(op) ? "st.global" : "ld.global";
  return report;
}

static bool same_text(const char *a, const char *b) { return a == b || (a && b && strcmp(a, b) == 0); }

// One access of the source may have become many ops: unrolled, in a prologue, or in panels.
static bool is_reported(const Compile *c, const AccessReport *report) {
  FOR_EACH_AT (other, c->accesses)
    if (same_text(other->location, report->location) && same_text(other->parameter, report->parameter) &&
        same_text(other->description, report->description) && other->transport == report->transport &&
        other->bytes == report->bytes && other->trips_ahead == report->trips_ahead)
      return true;
  return false;
}

static int inquiries_made(const Compile *c) {
  int count = 0;
  FOR_EACH_AT (other, c->accesses)
    count += other->limit != NULL;
  return count;
}

// Of the elements that differ, if the threads shared them evenly.
static int bytes_per_thread(const Compile *c, const Access *access) {
  int bits = access->address->bits - __builtin_popcount(axis_constant_bits(access->address));
  return access->element_bytes << max_int(bits - thread_bits(c), 0);
}

static void find_limit(Emitter *e, Op op, AccessReport *report) {
  Compile *c = e->c;
  Access access = describe_access(c, &e->axes, op);
  int share = bytes_per_thread(c, &access), wanted = min_int(share, access.most_bytes);
  int widest = access_widest_bytes(&access);
  if ((int)report->bytes >= wanted)
    return;
  if (widest >= wanted) {
    report->limit = "a change of layout would cost more than a wider access saves";
    return;
  }
  const char *what = arena_format(c->arena, "this %s moves %u byte%s at a time, not %d", report->kind,
                                  report->bytes, report->bytes > 1 ? "s" : "", wanted);
  if (access.transposing) {
    report->limit = "it is transposed on the way, since the MMA needs K to be contiguous";
    return;
  }
  Reason why = {"its elements are not known to be aligned neighbours under one mask",
                "mend the narrow accesses before it, and ask again"};
  if (inquiries_made(c) < MOST_INQUIRIES)
    why = why_narrow(c, &e->axes, op, wanted);
  report->limit = why.cause;
  report->is_narrow = why.fix && share / widest >= FEWEST_SLOW_INSTRUCTIONS;
  if (report->is_narrow)
    add_finding(c, loc_of(op), ABOUT_WIDTH, SLOW, what, why);
}

void report_access(Emitter *e, Op op, int vector) {
  Compile *c = e->c;
  if (!c->options.explains || width_of(op) == WIDTH_NARROW || width_of(op) == WIDTH_IF_NARROW)
    return;
  AccessReport report = describe(c, op);
  if (is_global_access(op))
    report.bytes = (uint32_t)(vector * pointee_bytes(accessed_pointer(op)));
  if (is_reported(c, &report))
    return;
  if (is_global_access(op))
    find_limit(e, op, &report);
  PUSH(c->arena, c->accesses, report);
}
