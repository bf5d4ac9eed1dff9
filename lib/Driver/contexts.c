#include "Driver/contexts.h"

#include "IR/glue.h"
#include "Support/arena.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { LIFETIME_WORK_BYTES = 64 << 20 };

struct Context {
  MlirContext mlir;
  SpareContexts *home;
  MlirDiagnosticHandlerID handler;
  size_t work_bytes;
};

static Context *take_spare(SpareContexts *spares) {
  Context *context = NULL;
  for (size_t i = 0; spares && i < COUNT_OF(spares->at) && !context; i++)
    context = atomic_exchange(&spares->at[i], NULL);
  return context;
}

static bool keep_spare(SpareContexts *spares, Context *context) {
  for (size_t i = 0; spares && i < COUNT_OF(spares->at); i++) {
    Context *none = NULL;
    if (atomic_compare_exchange_strong(&spares->at[i], &none, context))
      return true;
  }
  return false;
}

static void destroy(Context *context) {
  mlirContextDestroy(context->mlir);
  free(context);
}

Context *context_borrow(SpareContexts *spares, MlirDiagnosticHandler handler, void *data) {
  Context *context = take_spare(spares);
  if (!context) {
    context = malloc(sizeof *context);
    if (!context)
      abort();
    *context = (Context){.mlir = ir_create_context(), .home = spares};
  }
  context->handler = mlirContextAttachDiagnosticHandler(context->mlir, handler, data, NULL);
  return context;
}

MlirContext context_mlir(const Context *context) { return context->mlir; }

void context_return(Context *context, size_t work_bytes) {
  mlirContextDetachDiagnosticHandler(context->mlir, context->handler);
  context->work_bytes += work_bytes;
  if (context->work_bytes >= LIFETIME_WORK_BYTES || !keep_spare(context->home, context))
    destroy(context);
}

void spare_contexts_free(SpareContexts *spares) {
  for (Context *context; (context = take_spare(spares));)
    destroy(context);
}
