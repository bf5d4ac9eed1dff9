#include "Driver/contexts.h"

#include "IR/glue.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_SPARES = 4, LIFETIME_WORK_BYTES = 64 << 20 };

struct Context {
  MlirContext mlir;
  MlirDiagnosticHandlerID handler;
  size_t work_bytes;
};

// Without a lock, which a fork could leave held.
static _Atomic(Context *) spares[MOST_SPARES];

Context *context_borrow(MlirDiagnosticHandler handler, void *data) {
  Context *context = NULL;
  for (int i = 0; i < MOST_SPARES && !context; i++)
    context = atomic_exchange(&spares[i], NULL);
  if (!context) {
    context = calloc(1, sizeof *context);
    if (!context)
      abort();
    context->mlir = ir_create_context();
  }
  context->handler = mlirContextAttachDiagnosticHandler(context->mlir, handler, data, NULL);
  return context;
}

MlirContext context_mlir(const Context *context) { return context->mlir; }

void context_return(Context *context, size_t work_bytes) {
  mlirContextDetachDiagnosticHandler(context->mlir, context->handler);
  context->work_bytes += work_bytes;
  for (int i = 0; i < MOST_SPARES && context->work_bytes < LIFETIME_WORK_BYTES; i++) {
    Context *none = NULL;
    if (atomic_compare_exchange_strong(&spares[i], &none, context))
      return;
  }
  mlirContextDestroy(context->mlir);
  free(context);
}
