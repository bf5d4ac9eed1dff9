// The two queues of a channel, and the slots that they hand out.
#include "Transforms/Roles/roles.h"

Queues create_queues(Compile *c, Op inside, int slots, int fillers, int takers) {
  Queues queues = {create_signals(c, inside, slots), create_signals(c, inside, slots),
                   create_ring_token(c, inside)};
  set_int(definer(queues.full), ATTR_ARRIVALS, fillers);
  set_int(definer(queues.vacant), ATTR_ARRIVALS, takers);
  set_flag(definer(queues.vacant), ATTR_READY);
  return queues;
}

static Value wait_for_slot(Cursor at, Value signals) {
  return create_value(at, OP_WAIT_SIGNAL, type_of_ty(at.c->context, TY_I32), VALUES(signals));
}

Value wait_for_vacant_slot(Cursor at, Queues queues) { return wait_for_slot(at, queues.vacant); }

Value wait_for_full_slot(Cursor at, Queues queues, ValueList buffers) {
  Value slot = wait_for_slot(at, queues.full);
  FOR_EACH (buffer, buffers)
    add_to_buffers(definer(slot), buffer);
  add_to_tokens(definer(slot), queues.token);
  return slot;
}

static Op view_without_slot(Value buffer, Op within) {
  FOR_EACH_USE (use, buffer) {
    Op view = user_of(use);
    if (kind_of(view) == OP_VIEW && !get_slot(view).ptr && is_defined_in(within, result_of(view)))
      return view;
  }
  return (Op){0};
}

void give_slot(Value buffer, Op within, Value slot) {
  for (Op view; !is_null(view = view_without_slot(buffer, within));) {
    set_slot(view, slot);
    mlirOperationMoveAfter(view, definer(slot));
  }
}

// Workers wait for a whole group at once, so the loader must not have an inner loop or a barrier to get
// through first.
bool is_close(Op first, Op last) {
  while (!same_op(first, last) && class_of(first) != CLASS_CONTROL && kind_of(first) != OP_SYNC)
    first = next_op(first);
  return same_op(first, last);
}
