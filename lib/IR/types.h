// Element types, shapes and layouts of MLIR values.
#ifndef DOTPTX_IR_TYPES_H
#define DOTPTX_IR_TYPES_H

#include "Layout/layout.h"

#include <mlir-c/IR.h>

typedef enum {
  TY_NONE,
  TY_I1,
  TY_I8,
  TY_I16,
  TY_I32,
  TY_I64,
  TY_E4M3,
  TY_E5M2,
  TY_F16,
  TY_BF16,
  TY_F32,
  TY_F64,
  TY_POINTER,
  // Formats that a dot gives to values of the types above.
  TY_TF32,
  TY_E2M1,
  TY_UE8M0,
  TY_UE4M3,
  TY_UE5M3,
  TY_COUNT
} Ty;

typedef struct {
  const char *name;    // As explain and PTX's MMA instructions spell it.
  const char *ir_name; // Of the type that stores it.
  int bits;            // Of that type.
  int mantissa_bits;   // 0 for integers.
} TypeInfo;

extern const TypeInfo type_info[TY_COUNT];

static inline int ty_bits(Ty ty) { return type_info[ty].bits; }
static inline int ty_bytes(Ty ty) { return (type_info[ty].bits + 7) / 8; }
static inline bool ty_is_float(Ty ty) { return type_info[ty].mantissa_bits != 0; }
static inline bool ty_is_fp8(Ty ty) { return ty == TY_E4M3 || ty == TY_E5M2; }
Ty ty_integer(int bits);

Ty ty_of_type(MlirType type); // Of a scalar, or of the elements of a tensor or buffer.
MlirType type_of_ty(MlirContext context, Ty ty);
MlirType element_type(MlirType type);
Shape shape_of_type(MlirType type);
MlirType tensor_type(const Shape *shape, MlirType element);
MlirType type_like(MlirType type, MlirType element); // The same shape and layout.

static inline MlirType type_of(MlirValue value) { return mlirValueGetType(value); }
static inline Ty ty_of(MlirValue value) { return ty_of_type(type_of(value)); }
static inline Shape shape_of(MlirValue value) { return shape_of_type(type_of(value)); }
int index_bits_of(MlirValue value);
int pointee_bytes(MlirValue pointers);
bool is_tensor(MlirValue value);

typedef enum { SPACE_REGISTERS = 0, SPACE_SHARED = 3, SPACE_TENSOR = 6 } Space;

Space space_of(MlirValue value);
MlirType buffer_type(const Shape *shape, MlirType element, Space space);

// False for a scalar, and for a tensor that has no layout.
bool get_layout(MlirValue value, Layout *layout);
MlirType type_with_layout(MlirType tensor, const Layout *layout);

#endif
