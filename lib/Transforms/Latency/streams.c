// A loop with no dot waits for memory on every trip. Its wide loads become *streams*: copies into a ring,
// from which each thread reads back just what it copied. That takes no registers and no barrier, and keeps
// several trips in flight.
#include "Analysis/access.h"
#include "Analysis/pressure.h"
#include "Analysis/scratch.h"
#include "Layout/shared.h"
#include "Target/occupancy.h"
#include "Transforms/Latency/latency.h"

enum { FEWEST_SLOTS = 2 };

typedef struct {
  Op load;
  BitMap placement;
} Stream;

// A vector's elements lie together, and then those of the other threads, so no bank is asked twice.
static BitMap private_placement(const Layout *layout, int vector_bits, int element_bytes) {
  BitMap order = {0};
  for (int bit = 0; bit < vector_bits; bit++)
    bitmap_push(&order, layout->reg.image[bit]);
  for (int bit = 0; bit < layout->thread.bits; bit++)
    bitmap_push(&order, layout->thread.image[bit]);
  for (int bit = vector_bits; bit < layout->reg.bits; bit++)
    bitmap_push(&order, layout->reg.image[bit]);
  BitMap positions = bitmap_invert(&order, order.bits), linear = shared_linear(order.bits, element_bytes);
  return bitmap_compose(&linear, &positions);
}

// Threads that load the same element would each need a copy of it.
static bool describe_stream(const Compile *c, const AxisTable *axes, Op load, Stream *stream) {
  if (!is_tensor(result_of(load)))
    return false;
  Access access = describe_access(c, axes, load);
  Layout layout = layout_of(c, result_of(load));
  int vector_bits = access_vector_bits(&access, &layout);
  CopyObstacle obstacle = copy_obstacle(c, load, access.element_bytes << vector_bits);
  if ((obstacle && obstacle != COPY_FILLS_OTHERWISE) || int_attr(load, ATTR_CACHE, 0) == CACHE_CV ||
      bitmap_idle(&layout.thread) || axis_constant_bits(access.address) & low_mask(access.address->bits))
    return false;
  *stream = (Stream){load, private_placement(&layout, vector_bits, access.element_bytes)};
  return true;
}

// Returns the read.
static Op replace_by_copy(Compile *c, const Stream *stream, OpList *copies) {
  Op load = stream->load;
  Cursor at = before(c, load);
  MlirType type = type_of(result_of(load));
  Value view = create_buffer(at, type, SPACE_SHARED, &stream->placement);
  set_flag(definer(buffer_of(view)), ATTR_PER_THREAD);
  Op copy = create_effect(at, OP_COPY, VALUES(view, get_ptr(load), get_mask(load)));
  // A later loop may find the same bytes in L1, as it would after a load.
  set_int(copy, ATTR_CACHE, int_attr(load, ATTR_CACHE, CACHE_DEFAULT) == CACHE_CG ? CACHE_CG : CACHE_CA);
  PUSH(c->arena, *copies, copy);
  Value read = create_value(at, OP_READ, type, VALUES(view)), other = get_other(load);
  bool fills_otherwise = get_mask(load).ptr && other.ptr && !is_zero(view_source(other));
  replace_op(load, fills_otherwise ? create_select(at, get_mask(load), read, other) : read);
  return definer(read);
}

// For each thread. No block leaves the SM for it, and L1 keeps a part.
static int room_for_rings(const Compile *c, int registers_in_use) {
  const Target *target = c->options.target;
  int registers =
      min_int(registers_in_use - OTHER_REGISTERS / 2, most_registers(c)); // Few scalars, as a rule.
  BlockDemand demand = {c->options.num_warps, (uint32_t)registers, 0, 0};
  int blocks = max_int((int)target_occupancy(target, demand).blocks, 1);
  int reserved = (int)(target->sm->shared_bytes - target->shared_bytes);
  return ((int)target->sm->shared_bytes * 15 / 16 / blocks - reserved) >> thread_bits(c);
}

Op stream_loads(Compile *c, const AxisTable *axes, Op loop, int registers_in_use, int most_slots) {
  OpList able = loads_that_can_run_ahead(c, loop), copies = {0};
  VEC(Stream) streams = {0};
  int bytes = 0; // Of a thread, on each trip.
  FOR_EACH (load, able) {
    Stream stream;
    if (!describe_stream(c, axes, load, &stream))
      continue;
    PUSH(c->arena, streams, stream);
    bytes += registers_loaded(load) * REGISTER_BYTES;
  }
  int room = room_for_rings(c, registers_in_use);
  int slots = bytes ? min_int(room / bytes, (int)known_trips(loop, most_slots)) : 0;
  slots = min_int(slots, most_slots);
  if (slots < FEWEST_SLOTS)
    return loop;
  Op last_read = {0};
  FOR_EACH_AT (stream, streams)
    last_read = replace_by_copy(c, stream, &copies);
  mark_trips_ahead(c, copies, slots);
  return copy_ahead(c, loop, copies, slots, slots, next_op(last_read));
}
