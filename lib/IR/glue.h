// The C face of all the C++: what MLIR's own C API cannot do.
#ifndef DOTPTX_IR_GLUE_H
#define DOTPTX_IR_GLUE_H

#include <llvm-c/Types.h>
#include <mlir-c/IR.h>

#ifdef __cplusplus
extern "C" {
#endif

// A single-threaded context with the tt, tile, arith, math, scf, cf, ub, llvm and nvvm dialects, able to
// translate the last two to LLVM IR. Free it with mlirContextDestroy.
MlirContext ir_create_context(void);
// The same dialects, for a program that makes its own contexts.
void ir_register_dialects(MlirDialectRegistry registry);

// Turns func.func, func.call and func.return into tt's ops of those names.
void ir_adopt_functions(MlirOperation module);

// Checks what no op's verifier does: that every value, also of upstream ops, has a type that TTIR for an
// NVIDIA GPU can have. False after a located error.
bool ir_verify_input(MlirOperation module);

// Of a module of llvm and nvvm ops. NULL after an error.
LLVMModuleRef ir_translate(MlirOperation module, LLVMContextRef context, bool verifies);

void ir_emit_remark(MlirLocation loc, const char *message);

bool ir_type_is_pointer(MlirType type);
bool ir_type_is_block_pointer(MlirType type);
MlirType ir_pointer_pointee(MlirType pointer); // For a block pointer, a ranked tensor type.
MlirType ir_pointer_type(MlirType pointee);

bool ir_type_is_descriptor(MlirType type);
// A ranked tensor type, whose integers are signless.
MlirType ir_descriptor_block(MlirType descriptor);
bool ir_descriptor_is_unsigned(MlirType descriptor);

MlirType ir_token_type(MlirContext context);
MlirType ir_signals_type(MlirContext context);

// Puts `count` values in the place of the `removed` operands from `first` on.
void ir_splice_operands(MlirOperation op, int first, int removed, int count, const MlirValue *values);

// `bases` holds the register, lane and warp bases, one list after the other; at most 32 in all.
MlirAttribute ir_layout_attr(MlirContext context, const uint8_t counts[3], const uint32_t *bases);
// False if the attribute is null or no #tile.layout.
bool ir_layout_read(MlirAttribute attribute, uint8_t counts[3], uint32_t *bases);

// Inlines every tt.call and removes the private functions. Each function's cf branches first become scf.if
// and scf.while, so that every region has one block and there is one tt.return. False after a located error,
// such as recursion.
bool ir_inline_calls(MlirOperation module);
// Common subexpression elimination, loop-invariant code motion and dead code elimination inside `op`.
void ir_simplify(MlirOperation op);

#ifdef __cplusplus
}
#endif

#endif
