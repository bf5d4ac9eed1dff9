// Random buffers in random loops and branches, planned and then run on a memory that remembers who wrote it
// last.
#include "IR/ops.h"
#include "kernel.h"
#include "random.h"

enum { KERNELS = 400, MOST_BUFFERS = 24, MOST_DEPTH = 3, SHARED_BYTES = 227 * 1024, TENSOR_COLUMNS = 512 };

#define ROWS                                                                                                 \
  "tensor<64x32xf32, #tile.layout<reg = [1, 2, 512, 1024], lane = [4, 8, 16, 32, 64], warp = [128, 256]>>"
#define COLUMNS                                                                                              \
  "tensor<64x32xf32, #tile.layout<reg = [32, 64, 8, 16], lane = [128, 256, 512, 1024, 1], warp = [2, 4]>>"

// ---- Writing a kernel. A buffer gets its contents where it is allocated, and each later use reads them.

typedef struct {
  Text text;
  int values, buffers, spaces[MOST_BUFFERS];
} Writer;

static void write_use(Writer *w, int buffer, bool writes) {
  int view = w->values++, space = w->spaces[buffer];
  text_printf(
      &w->text,
      "%%v%d = tile.view %%b%d {placement = array<i32: 4>} : (memref<2xf32, %d>) -> memref<2xf32, %d>\n",
      view, buffer, space, space);
  if (writes)
    text_printf(&w->text, "tile.write %%v%d, %%pair : (memref<2xf32, %d>, tensor<2xf32>) -> ()\n", view,
                space);
  else
    text_printf(&w->text, "%%v%d = tile.read %%v%d : (memref<2xf32, %d>) -> tensor<2xf32>\n", w->values++,
                view, space);
}

static int write_alloc(Writer *w) {
  bool is_shared = random_below(4);
  w->spaces[w->buffers] = is_shared ? SPACE_SHARED : SPACE_TENSOR;
  text_printf(&w->text,
              "%%b%d = tile.alloc {slot_size = %d : i32, slots = %d : i32} : () -> memref<2xf32, %d>\n",
              w->buffers, is_shared ? 16 << random_below(9) : 4 << random_below(4),
              1 + random_below(is_shared ? 3 : 2), w->spaces[w->buffers]);
  write_use(w, w->buffers, true);
  return w->buffers++;
}

static int random_member(uint32_t set) {
  for (int skipped = random_below(__builtin_popcount(set)); skipped--;)
    set &= set - 1;
  return log2_of(set);
}

static void write_block(Writer *w, uint32_t in_scope, int depth) {
  for (int count = 2 + random_below(depth ? 4 : 12); count--;) {
    int choice = random_below(10);
    if (choice < 3 && w->buffers < MOST_BUFFERS) {
      in_scope |= 1U << write_alloc(w);
    } else if (choice < 6 && in_scope) {
      write_use(w, random_member(in_scope), false);
    } else if (choice == 6 && !depth) {
      text_printf(&w->text, "%%v%d = tile.signals {count = %d : i32}\n", w->values++, 1 + random_below(4));
    } else if (choice <= 7 || depth == MOST_DEPTH) {
      text_printf(&w->text, "%%v%d = tile.convert %%tile : " ROWS " -> " COLUMNS "\n", w->values++);
    } else {
      text_printf(&w->text,
                  choice == 8 ? "scf.for %%v%d = %%n to %%n step %%n : i32 {\n" : "scf.if %%c { // %d\n",
                  w->values++);
      write_block(w, in_scope, depth + 1);
      text_printf(&w->text, "}\n");
    }
  }
}

static Text random_kernel(Arena *arena) {
  Writer w = {.text.arena = arena};
  text_printf(
      &w.text,
      "tt.func public @k(%%n: i32, %%c: i1) {\n%%pair = ub.poison : tensor<2xf32>\n%%tile = ub.poison : " ROWS
      "\n");
  write_block(&w, 0, 0);
  text_printf(&w.text, "tt.return\n}\n");
  return w.text;
}

// ---- Running it.

typedef struct {
  const void *owners[SHARED_BYTES];
  int64_t size;
  int takeovers; // Of room that another buffer has had.
} Memory;

static Memory shared, tensor;

static void touch(Memory *memory, Op owner, int64_t offset, int64_t size, bool writes) {
  bool fits = offset >= 0 && offset + size <= memory->size, intact = true;
  EXPECT(fits);
  if (!fits)
    return;
  memory->takeovers +=
      kind_of(owner) == OP_ALLOC && memory->owners[offset] && memory->owners[offset] != owner.ptr;
  for (int64_t i = offset; i < offset + size; i++) {
    intact &= memory->owners[i] == owner.ptr;
    memory->owners[i] = owner.ptr;
  }
  EXPECT(writes || intact);
}

static void touch_buffer(Op user) {
  Op alloc = definer(buffer_of(operand(user, 0)));
  bool is_shared = space_of(result_of(alloc)) == SPACE_SHARED;
  int64_t offset = int_attr(alloc, ATTR_OFFSET, -1), slot = int_attr(alloc, ATTR_SLOT_SIZE, 0);
  EXPECT(offset % min_int((int)slot, is_shared ? 1024 : 32) == 0); // A swizzle repeats every 1024 bytes.
  touch(is_shared ? &shared : &tensor, alloc, offset, slot * int_attr(alloc, ATTR_SLOTS, 1),
        kind_of(user) == OP_WRITE);
}

// mbarriers are initialised when the kernel starts, and must last until it ends.
static void touch_mbarriers(Arena *arena, Op func, bool writes) {
  OpList queues = ops_of_kind(arena, func, OP_SIGNALS);
  for (size_t i = 0; i < queues.count; i++) {
    EXPECT(int_attr(queues.at[i], ATTR_OFFSET, -1) % 8 == 0);
    touch(&shared, queues.at[i], int_attr(queues.at[i], ATTR_OFFSET, -1),
          8 * int_attr(queues.at[i], ATTR_COUNT, 1), writes);
  }
}

static void run_block(MlirBlock block) {
  FOR_EACH_OP (op, block) {
    if (kind_of(op) == OP_READ || kind_of(op) == OP_WRITE)
      touch_buffer(op);
    if (kind_of(op) == OP_CONVERT)
      touch(&shared, op, int_attr(op, MARK_SCRATCH, -1), int_attr(op, MARK_SCRATCH_BYTES, 0), true);
    for (int trip = 0; region_count(op) && trip < (kind_of(op) == OP_FOR ? 2 : 1); trip++)
      run_block(body_of(op));
  }
}

static void run_kernel(Arena *arena, Op func) {
  memset((void *)shared.owners, 0, sizeof shared.owners);
  memset((void *)tensor.owners, 0, TENSOR_COLUMNS * sizeof *tensor.owners);
  shared.size = int_attr(func, MARK_SHARED_BYTES, 0);
  tensor.size = int_attr(func, MARK_TENSOR_COLUMNS, 0);
  EXPECT(shared.size <= SHARED_BYTES && tensor.size <= TENSOR_COLUMNS);
  touch_mbarriers(arena, func, true);
  run_block(body_of(func));
  touch_mbarriers(arena, func, false);
}

int main(void) {
  for (int i = 0; i < KERNELS && !expect_status(); i++) {
    Arena arena = {0};
    Pipeline pipeline;
    Text text = random_kernel(&arena);
    if (read_kernel(&pipeline, &arena, "sm_100a", &text)) {
      EXPECT(plan_memory(&pipeline.compile, pipeline.module));
      run_kernel(&arena, kernel_of(pipeline.module));
    }
    if (expect_status())
      puts(text.chars);
    pipeline_close(&pipeline);
    arena_free(&arena);
  }
  EXPECT(shared.takeovers > KERNELS && tensor.takeovers > KERNELS / 10); // Or no plan could have been wrong.
  return expect_status();
}
