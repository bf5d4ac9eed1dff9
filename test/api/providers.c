// usage: providers NAME CASE|all [TARGET]
// What every provider must do. The target is sm_80 by default.
#include "require.h"

#include <pthread.h>

#define HEADER ".version 7.0\n.target sm_80\n.address_size 64\n"
static const char standalone[] =
    HEADER ".file 1 \"k.py\"\n"
           ".visible .entry k(.param .u64 p) {\n"
           "  .shared .b32 s[100]; .reg .b64 %a; .reg .b32 %x;\n"
           "  .loc 1 1 1\n"
           "  ld.param.u64 %a, [p]; ld.volatile.shared.b32 %x, [s]; st.global.u32 [%a], %x; ret;\n"
           "}\n";
static const char caller[] =
    HEADER ".extern .func magic();\n.visible .entry k() { call.uni magic, (); ret; }\n";
static const char callee[] = HEADER ".visible .func magic() { ret; }\n";

static dotptx_compiler *compiler;
static const dotptx_provider *provider;
static const char *target = "sm_80";
static dotptx_assembler_options options; // Each case starts with the defaults.

static dotptx_error *assemble_with(const char *ptx, dotptx_ptx_options load, dotptx_binary **out) {
  load.size = sizeof load;
  load.target = load.target ? load.target : target;
  load.source_name = "k.ptx";
  load.assembler = &options;
  load.assemble_only = true;
  dotptx_kernel *kernel = NULL;
  dotptx_error *error = dotptx_load_ptx(ptx, strlen(ptx), &load, &kernel);
  if (!error)
    error = dotptx_assemble(compiler, kernel, out);
  dotptx_kernel_free(kernel);
  return error;
}

static dotptx_error *assemble(const char *ptx, dotptx_binary **out) {
  return assemble_with(ptx, (dotptx_ptx_options){.no_cache = true}, out);
}

static dotptx_error *link_inputs(const dotptx_link_input *inputs, size_t count, dotptx_binary **out) {
  return dotptx_link(compiler, inputs, count,
                     &(dotptx_link_options){sizeof(dotptx_link_options), target, &options, true}, out);
}

static dotptx_link_input text_input(const char *ptx) { return (dotptx_link_input){ptx, strlen(ptx), NULL}; }

static dotptx_link_input binary_input(const dotptx_binary *binary) {
  return (dotptx_link_input){dotptx_binary_data(binary), dotptx_binary_size(binary), NULL};
}

static bool holds(const dotptx_binary *binary, const char *text) {
  return memmem(dotptx_binary_data(binary), dotptx_binary_size(binary), text, strlen(text));
}

static bool is_same(const dotptx_binary *one, const dotptx_binary *other) {
  return dotptx_binary_size(one) == dotptx_binary_size(other) &&
         memcmp(dotptx_binary_data(one), dotptx_binary_data(other), dotptx_binary_size(one)) == 0;
}

// It must be a cubin for the target, with the kernel k in it. Frees it.
static void require_cubin(dotptx_binary *binary, bool is_relocatable) {
  dotptx_contents *contents;
  REQUIRE_DONE(dotptx_inspect(dotptx_binary_data(binary), dotptx_binary_size(binary), &contents));
  const dotptx_image *image = dotptx_contents_image(contents, 0);
  REQUIRE(image->kind == DOTPTX_IMAGE_CUBIN && strcmp(image->target, target) == 0);
  REQUIRE(image->is_relocatable == is_relocatable &&
          strcmp(dotptx_image_kernel_at(image, 0)->name, "k") == 0);
  REQUIRE(dotptx_binary_usage(binary, 0)->registers > 0);
  REQUIRE(strcmp(dotptx_binary_usage(binary, 0)->provider, provider->name) == 0);
  dotptx_contents_free(contents);
  dotptx_binary_free(binary);
}

// ---- The cases

static void standalone_module(void) {
  dotptx_binary *cubin;
  REQUIRE_DONE(assemble(standalone, &cubin));
  REQUIRE(dotptx_binary_usage(cubin, 0)->shared_bytes == 400 && !dotptx_binary_usage(cubin, 1));
  require_cubin(cubin, false);
}

static void log_only_on_request(void) {
  dotptx_binary *quiet, *logged;
  REQUIRE_DONE(assemble(standalone, &quiet));
  options.keep_log = true;
  REQUIRE_DONE(assemble(standalone, &logged));
  REQUIRE(!dotptx_binary_log(quiet) && strstr(dotptx_binary_log(logged), "registers") &&
          is_same(quiet, logged));
  dotptx_binary_free(quiet);
  dotptx_binary_free(logged);
}

static void options_change_the_cubin(void) {
  dotptx_binary *plain, *changed;
  REQUIRE_DONE(assemble(standalone, &plain));
  options.no_optimize = true;
  REQUIRE_DONE(assemble(standalone, &changed));
  REQUIRE(dotptx_binary_size(changed) > dotptx_binary_size(plain));
  require_cubin(changed, false);
  options.no_optimize = false;
  options.line_info = true;
  REQUIRE_DONE(assemble(standalone, &changed));
  REQUIRE(holds(changed, "k.py") && !holds(changed, ".nv_debug_info_reg_sass"));
  require_cubin(changed, false);
  options.debug_info = true;
  REQUIRE_DONE(assemble(standalone, &changed));
  REQUIRE(holds(changed, ".nv_debug_info_reg_sass"));
  require_cubin(changed, false);
  dotptx_binary_free(plain);
}

static void unresolved_symbol(void) {
  dotptx_binary *cubin;
  REQUIRE_ERROR(assemble(caller, &cubin), DOTPTX_UNRESOLVED_SYMBOL, "magic");
  if (provider->links)
    REQUIRE_ERROR(link_inputs((dotptx_link_input[]){text_input(caller)}, 1, &cubin), DOTPTX_UNRESOLVED_SYMBOL,
                  "magic");
}

static void link_at_once(void) {
  dotptx_binary *cubin = NULL;
  dotptx_error *error = link_inputs((dotptx_link_input[]){text_input(caller), text_input(callee)}, 2, &cubin);
  REQUIRE_ERROR(error, provider->links ? 0 : DOTPTX_UNSUPPORTED, "cannot link");
  if (provider->links)
    require_cubin(cubin, false);
}

// A provider that makes no relocatable code defers the work to the link. One that cannot link leaves that to
// the next.
static void link_later(void) {
  dotptx_binary *first, *second, *cubin;
  options.relocatable = true;
  REQUIRE_DONE(assemble(caller, &first));
  REQUIRE_DONE(assemble(callee, &second));
  REQUIRE(provider->makes_relocatable == !strstr(dotptx_binary_metadata(first), "\"deferred\": true"));
  options.relocatable = false;
  options.providers = provider->links ? provider->name : "nvptxcompiler,nvjitlink";
  REQUIRE_DONE(link_inputs((dotptx_link_input[]){binary_input(first), binary_input(second)}, 2, &cubin));
  REQUIRE(holds(cubin, ".text.magic"));
  if (provider->links)
    require_cubin(cubin, false);
  else
    dotptx_binary_free(cubin);
  if (provider->makes_relocatable)
    require_cubin(first, true);
  else
    dotptx_binary_free(first);
  dotptx_binary_free(second);
}

// Sixty values are alive at once.
static const char *hungry_kernel(const char *directives) {
  static char ptx[8192];
  char *end =
      ptx +
      sprintf(
          ptx,
          HEADER
          ".visible .entry k(.param .u64 p) %s {\n.reg .b64 %%a; .reg .f32 %%f<60>; ld.param.u64 %%a, [p];\n",
          directives);
  for (int i = 0; i < 60; i++)
    end += sprintf(end, "ld.volatile.global.f32 %%f%d, [%%a+%d];\n", i, 4 * i);
  for (int i = 60; i-- > 0;)
    end += sprintf(end, "st.volatile.global.f32 [%%a+%d], %%f%d;\n", 4 * i, i);
  (void)sprintf(end, "ret; }\n");
  return ptx;
}

static void spills_at_24_registers(void) {
  dotptx_binary *cubin;
  for (int pass = 0; pass < 2; pass++) {
    options.no_optimize = pass;
    options.fail_on_spill = false;
    REQUIRE_DONE(assemble(hungry_kernel(".maxnreg 24"), &cubin));
    const dotptx_usage *usage = dotptx_binary_usage(cubin, 0);
    REQUIRE(usage->registers == 24 && usage->spill_store_bytes > 0 && usage->spill_load_bytes > 0 &&
            usage->stack_bytes > 0);
    dotptx_binary_free(cubin);
    options.fail_on_spill = true;
    REQUIRE_ERROR(assemble(hungry_kernel(".maxnreg 24"), &cubin), DOTPTX_SPILLED, "k spills registers");
  }
  REQUIRE_DONE(assemble(hungry_kernel(""), &cubin));
  require_cubin(cubin, false);
}

static void register_limit_takes_effect(void) {
  static const struct {
    const char *directives;
    uint32_t registers;
  } rows[] = {{"", 32}, {".reqntid 128", 32}, {".maxntid 128", 32}, {".maxnreg 48", 32}, {".maxnreg 24", 24}};
  dotptx_binary *cubin;
  for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
    REQUIRE_DONE(assemble_with(hungry_kernel(rows[i].directives),
                               (dotptx_ptx_options){.no_cache = true, .max_registers = 32}, &cubin));
    REQUIRE(dotptx_binary_usage(cubin, 0)->registers == rows[i].registers);
    dotptx_binary_free(cubin);
  }
  REQUIRE_ERROR(assemble_with(standalone, (dotptx_ptx_options){.max_registers = 16}, &cubin),
                DOTPTX_BAD_INPUT, "24");
}

static void failures_have_kinds(void) {
  dotptx_binary *cubin;
  REQUIRE_ERROR(assemble(HEADER ".visible .entry k() { teleport; }\n", &cubin), DOTPTX_BAD_PTX,
                "k.ptx:4:1: error: ");
  REQUIRE_ERROR(assemble(".version 99.9\n.target sm_80\n", &cubin), DOTPTX_ASSEMBLER_MISMATCH, "PTX 99.9");
  REQUIRE_ERROR(assemble(HEADER
                         ".visible .entry k() { .shared .b8 s[400000]; st.volatile.shared.b8 [s], 1; }\n",
                         &cubin),
                DOTPTX_DOES_NOT_FIT, "shared");
  char ptx[4096];
  char *end =
      ptx +
      sprintf(
          ptx,
          ".version 8.0\n.target sm_90a\n.address_size 64\n.visible .entry k(.param .u64 p) .maxnreg 24 {\n"
          ".reg .b64 %%a; .reg .f32 %%f<64>; ld.param.u64 %%a, [p];\n"
          "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {%%f0");
  for (int i = 1; i < 64; i++)
    end += sprintf(end, ", %%f%d", i);
  (void)sprintf(end, "}, %%a, %%a, 0, 1, 1, 0, 0;\nst.global.f32 [%%a], %%f0; ret; }\n");
  REQUIRE_ERROR(assemble_with(ptx, (dotptx_ptx_options){.target = "sm_90a", .no_cache = true}, &cubin),
                DOTPTX_OUT_OF_REGISTERS, "registers");
}

static void flags_reach_ptxas(void) {
  dotptx_binary *cubin;
  bool takes_flags = strcmp(provider->name, "driver") != 0;
  options.flag_count = 1;
  options.flags = (const char *[]){"--bogus"};
  REQUIRE_ERROR(assemble(standalone, &cubin), takes_flags ? DOTPTX_BAD_FLAG : DOTPTX_ASSEMBLER_MISMATCH,
                takes_flags ? "bogus" : "no flags");
  options.flags = (const char *[]){"--help"};
  REQUIRE_ERROR(assemble(standalone, &cubin), DOTPTX_BAD_FLAG, "--help");
  options.flags = (const char *[]){"--maxrregcount=40"};
  if (takes_flags) {
    REQUIRE_DONE(assemble(hungry_kernel(""), &cubin));
    REQUIRE(dotptx_binary_usage(cubin, 0)->registers == 40);
    dotptx_binary_free(cubin);
  }
  options.flags = NULL;
}

// What it says that it knows, it builds, and nothing else.
static void knows_what_it_says(void) {
  dotptx_binary *cubin;
  REQUIRE(provider->ptx_version >= 80);
  REQUIRE_ERROR(assemble_with(standalone, (dotptx_ptx_options){.target = "100.0"}, &cubin),
                DOTPTX_UNSUPPORTED, "100.0");
  const dotptx_target *each;
  for (size_t i = 0; (each = dotptx_target_at(i)); i++) {
    bool is_known = false;
    for (size_t j = 0; j < provider->target_count; j++)
      is_known |= provider->targets[j] == each || provider->targets[j] == each->other_name;
    char ptx[200];
    (void)sprintf(ptx, ".version %u.%u\n.target %s\n.address_size 64\n.visible .entry k() { ret; }\n",
                  provider->ptx_version / 10, provider->ptx_version % 10, each->name);
    cubin = NULL;
    REQUIRE_ERROR(assemble_with(ptx, (dotptx_ptx_options){.target = each->name, .no_cache = true}, &cubin),
                  is_known ? 0 : DOTPTX_ASSEMBLER_MISMATCH, each->name);
    dotptx_binary_free(cubin);
  }
}

enum { THREADS = 100 };
static pthread_barrier_t starting_line;

static void *assemble_in_thread(void *no_cache) {
  dotptx_binary *cubin;
  pthread_barrier_wait(&starting_line);
  REQUIRE_DONE(assemble_with(standalone, (dotptx_ptx_options){.no_cache = no_cache}, &cubin));
  return cubin;
}

static void run_threads(bool no_cache) {
  pthread_t threads[THREADS];
  void *cubins[THREADS];
  pthread_barrier_init(&starting_line, NULL, THREADS);
  for (int i = 0; i < THREADS; i++)
    REQUIRE(pthread_create(&threads[i], NULL, assemble_in_thread, no_cache ? &starting_line : NULL) == 0);
  for (int i = 0; i < THREADS; i++)
    REQUIRE(pthread_join(threads[i], &cubins[i]) == 0 && is_same(cubins[0], cubins[i]));
  for (int i = 0; i < THREADS; i++)
    require_cubin(cubins[i], false);
  pthread_barrier_destroy(&starting_line);
}

static void threads_agree(void) { run_threads(true); }
static void threads_share_the_cache(void) { run_threads(false); }

static void failures_are_cached(void) {
  dotptx_binary *cubin;
  for (int i = 0; i < 3; i++)
    REQUIRE_ERROR(assemble_with(caller, (dotptx_ptx_options){0}, &cubin), DOTPTX_UNRESOLVED_SYMBOL, "magic");
}

#define CASE(function) {#function, function}
static const struct {
  const char *name;
  void (*run)(void);
} cases[] = {
    CASE(standalone_module),
    CASE(log_only_on_request),
    CASE(options_change_the_cubin),
    CASE(unresolved_symbol),
    CASE(link_at_once),
    CASE(link_later),
    CASE(spills_at_24_registers),
    CASE(register_limit_takes_effect),
    CASE(failures_have_kinds),
    CASE(flags_reach_ptxas),
    CASE(knows_what_it_says),
    CASE(threads_agree),
    CASE(threads_share_the_cache),
    CASE(failures_are_cached),
};

int main(int count, char **words) {
  REQUIRE(count == 3 || count == 4);
  target = count == 4 ? words[3] : target;
  compiler = dotptx_compiler_create();
  for (size_t i = 0; (provider = dotptx_provider_at(compiler, i)) && strcmp(provider->name, words[1]) != 0;)
    i++;
  REQUIRE(provider);
  if (provider->problem)
    fail_at(__LINE__, provider->problem);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    if (strcmp(words[2], "all") != 0 && strcmp(words[2], cases[i].name) != 0)
      continue;
    options = (dotptx_assembler_options){.size = sizeof options, .providers = provider->name};
    cases[i].run();
    printf("%s passed\n", cases[i].name);
  }
  dotptx_compiler_free(compiler);
}
