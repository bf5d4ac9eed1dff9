#include "IR/types.h"

#include "IR/glue.h"

#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>
#include <string.h>

const TypeInfo type_info[TY_COUNT] = {
    [TY_NONE] = {"none", "none", 0, 0},
    [TY_I1] = {"pred", "i1", 1, 0},
    [TY_I8] = {"s8", "i8", 8, 0},
    [TY_I16] = {"s16", "i16", 16, 0},
    [TY_I32] = {"s32", "i32", 32, 0},
    [TY_I64] = {"s64", "i64", 64, 0},
    [TY_E4M3] = {"e4m3", "f8E4M3FN", 8, 3},
    [TY_E5M2] = {"e5m2", "f8E5M2", 8, 2},
    [TY_F16] = {"f16", "f16", 16, 10},
    [TY_BF16] = {"bf16", "bf16", 16, 7},
    [TY_F32] = {"f32", "f32", 32, 23},
    [TY_F64] = {"f64", "f64", 64, 52},
    [TY_POINTER] = {"pointer", "i64", 64, 0},
    [TY_TF32] = {"tf32", "f32", 32, 10},
    [TY_E2M1] = {"e2m1", "i8", 8, 1},
    [TY_UE8M0] = {"ue8m0", "i8", 8, 0},
    [TY_UE4M3] = {"ue4m3", "f8E4M3FN", 8, 3},
    [TY_UE5M3] = {"ue5m3", "i8", 8, 3},
};

static const struct {
  Ty ty;
  bool (*is)(MlirType);
  MlirType (*get)(MlirContext);
} floats[] = {
    {TY_F32, mlirTypeIsAF32, mlirF32TypeGet},
    {TY_F16, mlirTypeIsAF16, mlirF16TypeGet},
    {TY_BF16, mlirTypeIsABF16, mlirBF16TypeGet},
    {TY_F64, mlirTypeIsAF64, mlirF64TypeGet},
    {TY_E4M3, mlirTypeIsAFloat8E4M3FN, mlirFloat8E4M3FNTypeGet},
    {TY_E5M2, mlirTypeIsAFloat8E5M2, mlirFloat8E5M2TypeGet},
    {TY_NONE, NULL, NULL},
};

Ty ty_integer(int bits) {
  for (Ty ty = TY_I1; ty <= TY_I64; ty++)
    if (ty_bits(ty) == bits)
      return ty;
  return TY_NONE;
}

static bool is_shaped(MlirType type) { return mlirTypeIsARankedTensor(type) || mlirTypeIsAMemRef(type); }

MlirType element_type(MlirType type) { return is_shaped(type) ? mlirShapedTypeGetElementType(type) : type; }

Ty ty_of_type(MlirType type) {
  type = element_type(type);
  if (mlirTypeIsAInteger(type))
    return ty_integer((int)mlirIntegerTypeGetWidth(type));
  for (int i = 0; floats[i].is; i++)
    if (floats[i].is(type))
      return floats[i].ty;
  return ir_type_is_pointer(type) ? TY_POINTER : TY_NONE;
}

MlirType type_of_ty(MlirContext context, Ty ty) {
  for (int i = 0; floats[i].is; i++)
    if (!strcmp(type_info[floats[i].ty].ir_name, type_info[ty].ir_name))
      return floats[i].get(context);
  return mlirIntegerTypeGet(context, (unsigned)ty_bits(ty));
}

Shape shape_of_type(MlirType type) {
  Shape shape = {.rank = is_shaped(type) ? (int)mlirShapedTypeGetRank(type) : 0};
  for (int dim = 0; dim < shape.rank; dim++)
    shape.bits[dim] = log2_of(mlirShapedTypeGetDimSize(type, dim));
  return shape;
}

static const int64_t *extents(const Shape *shape, int64_t *sizes) {
  for (int dim = 0; dim < shape->rank; dim++)
    sizes[dim] = (int64_t)1 << shape->bits[dim];
  return sizes;
}

static MlirType encoded_tensor(const Shape *shape, MlirType element, MlirAttribute encoding) {
  int64_t sizes[MAX_BITS];
  return mlirRankedTensorTypeGet(shape->rank, extents(shape, sizes), element, encoding);
}

MlirType tensor_type(const Shape *shape, MlirType element) {
  return encoded_tensor(shape, element, mlirAttributeGetNull());
}

MlirType type_like(MlirType type, MlirType element) {
  if (!mlirTypeIsARankedTensor(type))
    return element;
  Shape shape = shape_of_type(type);
  return encoded_tensor(&shape, element, mlirRankedTensorTypeGetEncoding(type));
}

int index_bits_of(MlirValue value) {
  Shape shape = shape_of(value);
  return shape_bits(&shape);
}

int pointee_bytes(MlirValue pointers) {
  return ty_bytes(ty_of_type(ir_pointer_pointee(element_type(type_of(pointers)))));
}

bool is_tensor(MlirValue value) { return mlirTypeIsARankedTensor(type_of(value)); }

Space space_of(MlirValue value) {
  if (!mlirTypeIsAMemRef(type_of(value)))
    return SPACE_REGISTERS;
  return (Space)mlirIntegerAttrGetValueInt(mlirMemRefTypeGetMemorySpace(type_of(value)));
}

MlirType buffer_type(const Shape *shape, MlirType element, Space space) {
  int64_t sizes[MAX_BITS];
  MlirAttribute number = mlirIntegerAttrGet(mlirIntegerTypeGet(mlirTypeGetContext(element), 64), space);
  return mlirMemRefTypeContiguousGet(element, shape->rank, extents(shape, sizes), number);
}

bool get_layout(MlirValue value, Layout *layout) {
  uint8_t counts[3];
  uint32_t bases[MAX_BITS];
  if (!is_tensor(value) || !ir_layout_read(mlirRankedTensorTypeGetEncoding(type_of(value)), counts, bases))
    return false;
  *layout = (Layout){0};
  for (int i = 0; i < counts[0] + counts[1] + counts[2]; i++)
    bitmap_push(i < counts[0] ? &layout->reg : &layout->thread, bases[i]);
  return true;
}

MlirType type_with_layout(MlirType tensor, const Layout *layout) {
  const uint8_t counts[] = {(uint8_t)layout->reg.bits, LANE_BITS, (uint8_t)(layout->thread.bits - LANE_BITS)};
  BitMap bases = layout->reg;
  for (int bit = 0; bit < layout->thread.bits; bit++)
    bitmap_push(&bases, layout->thread.image[bit]);
  Shape shape = shape_of_type(tensor);
  return encoded_tensor(&shape, element_type(tensor),
                        ir_layout_attr(mlirTypeGetContext(tensor), counts, bases.image));
}
