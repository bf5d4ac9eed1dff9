#include "Toolchain/Llvm/nvptx.h"

#include "Support/text.h"
#include "Target/libdevice.h"
#include "Toolchain/Llvm/llvm_passes.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/Core.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Support.h>
#include <llvm-c/TargetMachine.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

static const char triple[] = "nvptx64-nvidia-cuda";

// Shared memory has 32-bit pointers. Joining a copy to a register takes time in proportion to all that have
// been joined to it, so after 100 values a chain keeps a move, which ptxas removes. An accumulator in flight
// must not be moved: see MOST_LINKS.
static const char llvm_options[] =
    "-nvptx-short-ptr -disable-lsr -large-interval-size-threshold=100 -large-interval-freq-threshold=8";

// Passes of the code generator without which the SASS is as good.
// clang-format off
static const char *const idle_passes[] = {
    // The emitter has shared and folded values, tidied addresses and formed vectors.
    "consthoist", "early-cse", "load-store-vectorizer", "nary-reassociate", "separate-const-offset-from-gep", "slsr",
    // ptxas does it again.
    "early-tailduplication", "machine-scheduler", "stack-slot-coloring",
    // For what no kernel has.
    "callbrprepare", "expand-memcmp", "fentry-insert", "fixup-statepoint-caller-saved", "gc-analysis", "gc-lowering",
    "livedebugvalues", "machine-sanmd", "mergeicmps", "objc-arc-contract", "partially-inline-libcalls",
    "post-inline-ee-instrument", "removeredundantdebugvalues", "replace-with-veclib", "safe-stack",
    "shadow-stack-gc-lowering", "stack-frame-layout", "xray-instrumentation"};
// clang-format on

typedef struct {
  Arena *arena;
  const NvptxJob *job;
  LLVMContextRef context;
  LLVMTargetMachineRef machine;
  LLVMModuleRef module;
  NvptxResult result;
  jmp_buf on_fatal_error;
} Generator;

static _Thread_local Generator *active; // LLVM passes its fatal error handler no context.

static bool set_error(Generator *g, const char *what, const char *detail) {
  if (!g->result.error)
    g->result.error =
        arena_format(g->arena, "dotptx: error: %s: %.*s", what, (int)strcspn(detail, "\n"), detail);
  return false;
}

// LLVM ends the process if this returns. Jumping out abandons the job's objects, which nothing else shares.
static void handle_fatal_error(const char *reason) {
  if (!active)
    return;
  set_error(active, "LLVM cannot generate this kernel", reason);
  longjmp(active->on_fatal_error, 1);
}

static void handle_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *generator) {
  if (LLVMGetDiagInfoSeverity(diagnostic) != LLVMDSError)
    return;
  char *description = LLVMGetDiagInfoDescription(diagnostic);
  set_error(generator, "LLVM cannot generate this kernel", description);
  LLVMDisposeMessage(description);
}

const char *nvptx_extra_options(void) { return getenv("DOTPTX_LLVM_OPTIONS"); }

// These settings are global to our copy of LLVM, which is hidden from the rest of the process.
static void initialize_llvm(void) {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  LLVMInstallFatalErrorHandler(handle_fatal_error);

  Arena arena = {0};
  const char *extra = nvptx_extra_options();
  Strings words =
      split_list(&arena, arena_format(&arena, "dotptx %s %s", llvm_options, extra ? extra : ""), ' ');
  LLVMParseCommandLineOptions((int)words.count, words.at, NULL);
  arena_free(&arena);
}

static uint32_t ptx_version_for(const Generator *g, const Target *target) {
  return g->job->ptx_version > target->min_ptx ? g->job->ptx_version : target->min_ptx;
}

// Level 0 would be quicker, but ptxas serialises wgmma in what it produces.
static void create_machine(Generator *g) {
  const Target *target = g->job->target->stand_in ? target_parse(g->job->target->stand_in) : g->job->target;
  g->machine = LLVMCreateTargetMachine(LLVMGetTargetFromName("nvptx64"), triple, target->name,
                                       arena_format(g->arena, "+ptx%u", ptx_version_for(g, target)),
                                       LLVMCodeGenLevelLess, LLVMRelocDefault, LLVMCodeModelDefault);
}

static bool translate(Generator *g) {
  LLVMTargetDataRef data = LLVMCreateTargetDataLayout(g->machine);
  char *layout = LLVMCopyStringRepOfTargetData(data);
  g->module = g->job->translate(g->job->source, g->context, layout);
  LLVMDisposeMessage(layout);
  LLVMDisposeTargetData(data);
  if (!g->module)
    return set_error(g, "internal error", "the kernel cannot be translated to LLVM IR");
  LLVMSetTarget(g->module, triple);
  return true;
}

// Each reader takes the buffer over. Bitcode is read lazily.
static bool read_library(Generator *g, LLVMMemoryBufferRef buffer, LLVMModuleRef *library, char **problem) {
  bool is_bitcode = LLVMGetBufferSize(buffer) >= 2 && memcmp(LLVMGetBufferStart(buffer), "BC", 2) == 0;
  return !(is_bitcode ? LLVMGetBitcodeModuleInContext2(g->context, buffer, library)
                      : LLVMParseIRInContext(g->context, buffer, library, problem));
}

static LLVMModuleRef open_library(Generator *g, const char *path) {
  LLVMMemoryBufferRef buffer;
  char *problem = NULL;
  LLVMModuleRef library = NULL;
  if (LLVMCreateMemoryBufferWithContentsOfFile(path, &buffer, &problem) ||
      !read_library(g, buffer, &library, &problem)) {
    g->result.error = arena_format(
        g->arena, "dotptx: error: cannot read %s as libdevice, or another library of LLVM IR", path);
    LLVMDisposeMessage(problem);
    return NULL;
  }
  LLVMSetTarget(library, triple);
  LLVMSetDataLayout(library, LLVMGetDataLayoutStr(g->module));
  // The linker reads the body of such a function only if something calls it, and drops it once inlined.
  for (LLVMValueRef function = LLVMGetFirstFunction(library); function;
       function = LLVMGetNextFunction(function))
    if (!LLVMIsDeclaration(function) && LLVMGetLinkage(function) == LLVMExternalLinkage)
      LLVMSetLinkage(function, LLVMLinkOnceODRLinkage);
  return library;
}

static const char *place_of(Arena *arena, LLVMValueRef call) {
  if (!LLVMIsAInstruction(call) || !LLVMGetDebugLocLine(call))
    return "dotptx";
  unsigned length;
  const char *file = LLVMGetDebugLocFilename(call, &length);
  return arena_format(arena, "%.*s:%u:%u", (int)length, file, LLVMGetDebugLocLine(call),
                      LLVMGetDebugLocColumn(call));
}

static const char *type_text(Arena *arena, LLVMTypeRef type) {
  char *printed = LLVMPrintTypeToString(type), *text = copy_string(arena, printed);
  LLVMDisposeMessage(printed);
  return text;
}

// A pointer to global memory serves for a generic one.
static bool passes_as(LLVMTypeRef given, LLVMTypeRef wanted) {
  return given == wanted ||
         (LLVMGetTypeKind(given) == LLVMPointerTypeKind && LLVMGetTypeKind(wanted) == LLVMPointerTypeKind);
}

static bool call_suits(LLVMValueRef call, LLVMValueRef function) {
  bool suits = LLVMGetNumArgOperands(call) == LLVMCountParams(function) &&
               passes_as(LLVMTypeOf(call), LLVMGetReturnType(LLVMGlobalGetValueType(function)));
  for (unsigned i = 0; suits && i < LLVMCountParams(function); i++)
    suits = passes_as(LLVMTypeOf(LLVMGetOperand(call, i)), LLVMTypeOf(LLVMGetParam(function, i)));
  return suits;
}

// The linker matches a call to a function by its name alone.
static bool check_signatures(Generator *g) {
  for (LLVMValueRef function = LLVMGetFirstFunction(g->module); function;
       function = LLVMGetNextFunction(function)) {
    LLVMTypeRef type = LLVMGlobalGetValueType(function);
    for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use)) {
      LLVMValueRef call = LLVMIsACallInst(LLVMGetUser(use));
      if (!call || LLVMGetCalledValue(call) != function || LLVMIsFunctionVarArg(type) ||
          call_suits(call, function))
        continue;
      g->result.error =
          arena_format(g->arena, "%s: error: %s is of type %s, but is called as %s", place_of(g->arena, call),
                       LLVMGetValueName2(function, &(size_t){0}), type_text(g->arena, type),
                       type_text(g->arena, LLVMGetCalledFunctionType(call)));
      return false;
    }
  }
  return true;
}

// The names, without their suffix, of the functions that are wanted with subnormal numbers kept.
static Strings wanted_exactly(const Generator *g) {
  Strings names = {0};
  for (LLVMValueRef function = LLVMGetFirstFunction(g->module); function;
       function = LLVMGetNextFunction(function)) {
    const char *name = LLVMGetValueName2(function, &(size_t){0}), *suffix = strstr(name, KEEPING_SUBNORMALS);
    if (suffix)
      PUSH(g->arena, names, arena_string(g->arena, name, (size_t)(suffix - name)));
  }
  return names;
}

// Leaves the library nothing else that the kernel could link to.
static void offer_only(Generator *g, LLVMModuleRef library, Strings names) {
  for (LLVMValueRef function = LLVMGetFirstFunction(library); function;
       function = LLVMGetNextFunction(function))
    if (LLVMGetLinkage(function) == LLVMLinkOnceODRLinkage)
      LLVMSetLinkage(function, LLVMInternalLinkage);
  FOR_EACH (name, names) {
    LLVMValueRef function = LLVMGetNamedFunction(library, name);
    if (!function || LLVMIsDeclaration(function))
      continue;
    const char *renamed = arena_format(g->arena, "%s" KEEPING_SUBNORMALS, name);
    LLVMSetValueName2(function, renamed, strlen(renamed));
    LLVMSetLinkage(function, LLVMLinkOnceODRLinkage);
  }
}

// With `exact` names, those functions alone.
static bool link_and_inline(Generator *g, Strings exact) {
  for (size_t i = 0; i < g->job->library_count; i++) {
    LLVMModuleRef library = open_library(g, g->job->libraries[i]);
    if (!library)
      return false;
    if (exact.count)
      offer_only(g, library, exact);
    if (LLVMLinkModules2(g->module, library))
      return set_error(g, "cannot link a library", g->job->libraries[i]);
  }
  if (!check_signatures(g))
    return false;

  // As under Triton, their functions may flush subnormal numbers to zero.
  llvm_inline_libraries(g->module, g->machine, (unsigned)g->job->target->compute_capability,
                        !exact.count && !g->job->keep_subnormals);
  return true;
}

// Flushing is one setting for a whole module, so the functions that must not do it are inlined first.
static bool inline_libraries(Generator *g) {
  Strings exact = wanted_exactly(g);
  return (!exact.count || link_and_inline(g, exact)) && link_and_inline(g, (Strings){0});
}

// Only the driver's own functions may be left without a body.
static bool check_calls(Generator *g) {
  for (LLVMValueRef function = LLVMGetFirstFunction(g->module); function;
       function = LLVMGetNextFunction(function)) {
    size_t length;
    const char *name = LLVMGetValueName2(function, &length);
    if (!LLVMIsDeclaration(function) || !LLVMGetFirstUse(function) || LLVMGetIntrinsicID(function) ||
        strcmp(name, "vprintf") == 0 || strcmp(name, "__assertfail") == 0)
      continue;
    const char *place = place_of(g->arena, LLVMGetUser(LLVMGetFirstUse(function)));
    g->result.error = arena_format(g->arena, "%s: error: libdevice has no function named %s", place, name);
    return false;
  }
  return true;
}

static void print_llvm(Generator *g) {
  char *text = LLVMPrintModuleToString(g->module);
  g->result.llvm = copy_string(g->arena, text);
  LLVMDisposeMessage(text);
}

static bool is_idle(const char *pass) {
  for (size_t i = 0; i < COUNT_OF(idle_passes); i++)
    if (strcmp(pass, idle_passes[i]) == 0)
      return true;
  return false;
}

// These gain next to nothing, and take more than linear time.
static bool is_idle_if_huge(const char *pass) {
  return is_idle(pass) || strcmp(pass, "codegenprepare") == 0 || strcmp(pass, "machine-cse") == 0 ||
         strcmp(pass, "machine-sink") == 0;
}

static bool is_huge(LLVMModuleRef module) {
  enum { MANY_BLOCKS = 1000, MANY_INSTRUCTIONS = 40000 };
  int blocks = 0, instructions = 0;
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
       function = LLVMGetNextFunction(function))
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
      blocks++;
      for (LLVMValueRef at = LLVMGetFirstInstruction(block); at; at = LLVMGetNextInstruction(at))
        if (++instructions > MANY_INSTRUCTIONS)
          return true;
    }
  return blocks > MANY_BLOCKS;
}

static void print_ptx(Generator *g) {
  LLVMMemoryBufferRef buffer =
      llvm_generate_code(g->module, g->machine, is_huge(g->module) ? is_idle_if_huge : is_idle);
  if (!buffer) {
    set_error(g, "internal error", "LLVM has no code generator for PTX");
    return;
  }
  const char *text = LLVMGetBufferStart(buffer), *end = text + LLVMGetBufferSize(buffer);
  // The header is ours, since LLVM's may name a stand-in.
  static const char after_header[] = "\n.address_size";
  const char *start = memmem(text, (size_t)(end - text), after_header, strlen(after_header));
  uint32_t version = ptx_version_for(g, g->job->target);
  if (start)
    g->result.ptx = arena_format(g->arena, "// Generated by dotptx\n\n.version %u.%u\n.target %s%.*s",
                                 version / 10, version % 10, g->job->target->name, (int)(end - start), start);
  else
    set_error(g, "internal error", "LLVM's output has no header");
  LLVMDisposeMemoryBuffer(buffer);
}

static void generate(Generator *g) {
  g->context = LLVMContextCreate();
  LLVMContextSetDiagnosticHandler(g->context, handle_diagnostic, g);
  create_machine(g);
  if (translate(g) && (!g->job->library_count || inline_libraries(g)) && check_calls(g)) {
    if (g->job->wants_llvm)
      print_llvm(g);
    if (g->job->wants_ptx)
      print_ptx(g);
  }
  LLVMContextDispose(g->context); // And the module with it.
  LLVMDisposeTargetMachine(g->machine);
}

NvptxResult nvptx_generate(Arena *arena, const NvptxJob *job) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialize_llvm);

  active = NEW(arena, Generator, 1);
  active->arena = arena;
  active->job = job;
  if (setjmp(active->on_fatal_error) == 0)
    generate(active);
  const Generator *g = active;
  active = NULL;
  return g->result;
}
