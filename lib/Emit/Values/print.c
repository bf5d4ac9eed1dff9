// tt.print and tt.assert, through the driver's vprintf and __assertfail.
#include "Emit/Values/values.h"
#include "Support/text.h"

#include <mlir-c/BuiltinAttributes.h>
#include <string.h>

static Node *string_constant(Emitter *e, const char *text) {
  Builder *b = e->b;
  int number = e->strings++;
  add_to_module(e, FORMAT(b, "llvm.mlir.global internal constant @dotptx$text%d(%s) {addr_space = 1 : i32}",
                          number, quoted(b, text, strlen(text) + 1)));
  Node *address = pure(b, named_type(b, "!llvm.ptr<1>"),
                       FORMAT(b, "llvm.mlir.addressof {global_name = @dotptx$text%d}", number), 0, NULL);
  return pure(b, named_type(b, "!llvm.ptr"), "llvm.addrspacecast", NODES(address));
}

// Every argument is passed as 64 bits.
static void call_printf(Emitter *e, Node *format, Node *buffer, int count, Node *const *arguments) {
  Builder *b = e->b;
  for (int i = 0; i < count; i++) {
    const char *slot =
        FORMAT(b, "llvm.getelementptr {elem_type = i64, rawConstantIndices = array<i32: %d>}", i);
    effect(b, TY_NONE, "llvm.store", NODES(arguments[i], pure(b, buffer->type, slot, NODES(buffer))));
  }
  call_function(e, "vprintf", TY_I32, NODES(format, buffer), false);
}

static const char *value_format(Emitter *e, Ty ty, bool hex, bool is_signed) {
  if (ty == TY_POINTER)
    return "%p";
  if (hex)
    return FORMAT(e->b, "0x%%0%dllx", 2 * ty_bytes(ty));
  if (ty_is_float(ty))
    return "%f";
  return is_signed && ty != TY_I1 ? "%lli" : "%llu";
}

static Node **printable(Emitter *e, Value value, bool hex, bool is_signed) {
  Ty ty = ty_of(value);
  int count = node_count(e, value);
  if (ty_is_float(ty) && !hex)
    return convert_floats(e, count, nodes_of(e, value), ty, TY_F64, ROUND_TO_NEAREST);
  Node **wide = new_nodes(e, count);
  for (int i = 0; i < count; i++)
    wide[i] = resize(e->b, bitcast(e->b, nodes_of(e, value)[i], ty_integer(ty_bits(ty))), TY_I64,
                     is_signed && !hex && ty != TY_I1);
  return wide;
}

enum { GRID_AXES = 3 };

static void write_prefix(Text *format, Op op) {
  for (const char *at = string_attr(format->arena, op, ATTR_PREFIX); *at; at++)
    text_printf(format, *at == '%' ? "%c%%" : "%c", *at);
}

// Prints a line for each element that `layout` has: the program's place in the grid, the element's in
// `shape`, and its value, unless `values` is NULL.
static void print_lines(Emitter *e, const char *format, const Shape *shape, const Layout *layout,
                        Node **values) {
  Builder *b = e->b;
  int count = GRID_AXES + shape->rank + (values ? 1 : 0);
  Node *text = string_constant(e, format), **arguments = new_nodes(e, count);
  Node *buffer =
      at_entry(b, named_type(b, "!llvm.ptr"), "llvm.alloca {elem_type = i64}", NODES(i32(b, count)));
  for (int axis = 0; axis < GRID_AXES; axis++)
    arguments[axis] = resize(b, special_register(e, FORMAT(b, "ctaid.%c", "xyz"[axis])), TY_I64, false);
  Guard once = begin_guard(e, is_first_holder(e, layout));
  for (int reg = 0; reg < layout_registers(layout); reg++) {
    Node *flat = add_imm(b, thread_index(e, layout), bitmap_apply(&layout->reg, (uint32_t)reg));
    for (int dim = 0; dim < shape->rank; dim++) {
      Node *index = shift(b, and_imm(b, flat, shape_dim_mask(shape, dim)), -shape_first_bit(shape, dim));
      arguments[GRID_AXES + dim] = resize(b, index, TY_I64, false);
    }
    if (values)
      arguments[count - 1] = values[reg];
    call_printf(e, text, buffer, count, arguments);
  }
  end_guard(e, once);
}

static void print_prefix_alone(Emitter *e, Op op) {
  Text format = {.arena = e->c->arena};
  text_printf(&format, "pid (%%llu, %%llu, %%llu)");
  write_prefix(&format, op);
  text_printf(&format, "\n");
  Layout layout = layout_replicated(thread_bits(e->c));
  print_lines(e, text_chars(&format), &(Shape){0}, &layout, NULL);
}

// As Triton writes it.
static void print_operand(Emitter *e, Op op, int index) {
  Value value = operand_at(get_srcs(op), index);
  Shape shape = shape_of(value);
  bool hex = int_attr(op, ATTR_HEX, 0),
       is_signed = mlirDenseI32ArrayGetElement(get_attr(op, ATTR_IS_SIGNED), index);
  Text format = {.arena = e->c->arena};
  text_printf(&format, "pid (%%llu, %%llu, %%llu) idx (");
  for (int dim = 0; dim < shape.rank; dim++) {
    size_t digits = strlen(FORMAT(e->b, "%d", (1 << shape.bits[dim]) - 1));
    text_printf(&format, "%s%%%zullu", dim ? ", " : "", digits);
  }
  text_printf(&format, ")");
  write_prefix(&format, op);
  if (get_srcs(op).count > 1)
    text_printf(&format, "(operand %d) ", index);
  text_printf(&format, "%s\n", value_format(e, ty_of(value), hex, is_signed));
  Layout layout = layout_of(e->c, value);
  print_lines(e, text_chars(&format), &shape, &layout, printable(e, value, hex, is_signed));
}

void emit_print(Emitter *e, Op op) {
  if (!get_srcs(op).count)
    print_prefix_alone(e, op);
  for (int index = 0; index < get_srcs(op).count; index++)
    print_operand(e, op, index);
}

void emit_assert(Emitter *e, Op op) {
  Builder *b = e->b;
  Node *holds = always(e);
  for (int i = 0; i < node_count(e, get_condition(op)); i++)
    holds = bit_and(b, holds, nodes_of(e, get_condition(op))[i]);
  MlirLocation place = source_place(loc_of(op));
  MlirStringRef file =
      place.ptr ? mlirIdentifierStr(mlirLocationFileLineColRangeGetFilename(place)) : (MlirStringRef){"", 0};
  Guard failed = begin_guard(e, bit_not(b, holds));
  call_function(e, "__assertfail", TY_NONE,
                NODES(string_constant(e, string_attr(b->arena, op, ATTR_MESSAGE)),
                      string_constant(e, arena_string(b->arena, file.data, file.length)),
                      i32(b, place.ptr ? mlirLocationFileLineColRangeGetStartLine(place) : 0),
                      string_constant(e, e->c->kernel.name), constant(b, TY_I64, 1)),
                false);
  end_guard(e, failed);
}
