#include "Toolchain/assemble.h"

#include "Cuda/cubin.h"
#include "Cuda/ptx_text.h"
#include "Support/encoding.h"
#include "Support/object.h"

#include <limits.h>
#include <stdlib.h>
#include <strings.h>

enum { LAST_PTX_OF_CUDA_12 = 88, LAST_SUSPECT_RELEASE = 12060 };

typedef VEC(const ProviderKind *) Kinds;

static const ProviderKind *kind_named(const char *name) {
  for (size_t i = 0; i < PROVIDER_KINDS; i++)
    if (strcasecmp(name, provider_kinds[i]->name) == 0)
      return provider_kinds[i];
  return NULL;
}

// A user who names the very files wants no other.
static Kinds kinds_to_try(Arena *arena, const dotptx_assembler_options *options) {
  Kinds kinds = {0};
  Strings names = split_list(arena, options->providers, ',');
  for (size_t i = 0; i < names.count; i++)
    PUSH(arena, kinds, kind_named(names.at[i]));
  for (size_t i = 0; i < PROVIDER_KINDS && !names.count; i++)
    if (provider_kinds[i]->tool != TOOL_COUNT && toolkit_is_chosen(provider_kinds[i]->tool))
      PUSH(arena, kinds, provider_kinds[i]);
  return kinds.count ? kinds : (Kinds){(const ProviderKind **)provider_kinds, PROVIDER_KINDS, 0};
}

static bool is_reserved(const char *flag) {
  static const char *const reserved[] = {
      "h", "help",        "V",    "version",  "list-arch", "arch-ls",      "list-version", "version-ls",
      "o", "output-file", "arch", "gpu-name", "c",         "compile-only", "optf",         "options-file"};
  const char *name = flag + strspn(flag, "-");
  for (size_t i = 0; i < COUNT_OF(reserved) && name != flag; i++)
    if (has_prefix(name, reserved[i]) && strcspn(name, "= ") == strlen(reserved[i]))
      return true;
  return false;
}

dotptx_error *assembler_options_check(const dotptx_assembler_options *options) {
  for (size_t i = 0; i < options->flag_count; i++)
    if (is_reserved(options->flags[i]))
      return error_new(DOTPTX_BAD_FLAG,
                       "the flag '%s' cannot be passed on to ptxas, whose target and files dotptx chooses",
                       options->flags[i]);
  Arena arena = {0};
  Strings names = split_list(&arena, options->providers, ',');
  dotptx_error *error = NULL;
  if (options->providers && !names.count)
    error = error_new(DOTPTX_BAD_INPUT, "the list of providers is empty");
  for (size_t i = 0; i < names.count && !error; i++)
    if (!kind_named(names.at[i]))
      error = error_new(DOTPTX_BAD_INPUT,
                        "unknown provider '%s'; they are ptxas, nvptxcompiler, nvjitlink and driver",
                        names.at[i]);
  arena_free(&arena);
  return error;
}

// ---- One provider's try

typedef struct {
  const Provider *provider;
  Job job;
  bool is_link;
} Attempt;

// Looks at what a tool calls a success, before the cache can keep it.
static Run vetted(Arena *arena, const Attempt *attempt, Run run) {
  Cubin cubin;
  const char *problem = cubin_read(arena, run.output, &cubin);
  if (!problem && !arch_is_same_chip(cubin.arch, target_arch(attempt->job.target)))
    problem = "it is for another target";
  if (problem)
    return (Run){.end = RUN_CRASHED,
                 .log = run.log,
                 .trouble = arena_format(arena, "gave a result that cannot be used: %s", problem)};
  // A cubin names its release, so only a suspect one costs a question.
  if (!cubin.release || cubin.release > LAST_SUSPECT_RELEASE || attempt->is_link)
    return run;
  ProviderFacts facts = attempt->provider->kind->ask(arena, attempt->provider, attempt->job.supervisor);
  if (!facts.problem && release_defect(facts))
    return run_ended(RUN_UNSUITED, arena, "is passed over: %s", release_defect(facts));
  const char *caution = facts.problem ? NULL : release_caution(facts, attempt->job.target);
  if (caution)
    run.log = arena_format(arena, "dotptx warning : %s\n%s", caution, run.log);
  return run;
}

static Run perform(Arena *arena, const void *context) {
  const Attempt *attempt = context;
  const ProviderKind *kind = attempt->provider->kind;
  if (kind->runs_in_process) {
    ProviderFacts facts = kind->ask(arena, attempt->provider, attempt->job.supervisor);
    if (facts.problem)
      return run_ended(RUN_UNSUITED, arena, "%s", facts.problem);
    if (!release_knows(facts.release, attempt->job.target))
      return run_ended(RUN_UNSUITED, arena, "is of CUDA %s, which does not know %s",
                       release_name(arena, facts), attempt->job.target->name);
  }
  Run run = (attempt->is_link ? kind->link : kind->assemble)(arena, attempt->provider, &attempt->job);
  return run.end == RUN_SUCCEEDED ? vetted(arena, attempt, run) : run;
}

static Run try_provider(Arena *arena, const Assembly *assembly, const Attempt *attempt) {
  CacheKey key;
  cache_key_init(&key, attempt->is_link ? "link" : "cubin");
  const Provider *provider = attempt->provider;
  cache_key_add_string(
      &key,
      toolkit_fingerprint(arena, attempt->is_link && provider->linker ? provider->linker : provider->path));
  cache_key_add_string(&key, attempt->job.target->name);
  Strings flags = ptxas_flags(arena, attempt->job.options);
  cache_key_add(&key, &flags.count, sizeof flags.count);
  for (size_t i = 0; i < flags.count; i++)
    cache_key_add_string(&key, flags.at[i]);
  for (size_t i = 0; i < attempt->job.input_count && !assembly->no_cache; i++)
    cache_key_add(&key, attempt->job.inputs[i].bytes.data, attempt->job.inputs[i].bytes.size);
  return toolchain_cached_run(assembly->toolchain, arena, assembly->no_cache ? NULL : &key, perform, attempt);
}

// ---- The composite

typedef struct {
  Arena *arena;
  const Assembly *assembly;
  const JobInput *inputs;
  size_t input_count;
  bool is_link;
  const char *source_name;
  Text reasons; // Why each provider was passed over.
  size_t found; // Providers, suited or not.
  size_t suited;
} Search;

static const char *tool_path(const Search *search, const Provider *provider) {
  return search->is_link && provider->linker ? provider->linker : provider->path;
}

static dotptx_error *failure_of(const Search *search, const Provider *provider, const Run *run) {
  static const dotptx_error_kind kinds[] = {[RUN_NO_ROOM] = DOTPTX_TOOLCHAIN,
                                            [RUN_CRASHED] = DOTPTX_ASSEMBLER_CRASHED,
                                            [RUN_TIMED_OUT] = DOTPTX_TIMED_OUT,
                                            [RUN_CANCELLED] = DOTPTX_CANCELLED};
  Diagnosis diagnosis =
      run->end == RUN_REFUSED ? log_classify(run->log) : (Diagnosis){kinds[run->end], run->trouble, 0};
  const char *message =
      arena_format(search->arena, "%s for %s, %s %s%s", search->is_link ? "linking" : "assembling",
                   search->assembly->target->name, tool_path(search, provider), diagnosis.summary,
                   log_excerpt(search->arena, run->log));
  if (diagnosis.line && search->source_name)
    return error_located(diagnosis.kind, arena_format(search->arena, "%s:%u:1: error: %s",
                                                      search->source_name, diagnosis.line, message));
  return error_new(diagnosis.kind, "%s", message);
}

static dotptx_error *describe_result(Arena *arena, const Assembly *assembly, Assembled *result) {
  Cubin cubin;
  const char *problem = cubin_read(arena, result->bytes, &cubin),
             *spiller = log_first_spill(arena, result->log);
  if (problem)
    return error_new(DOTPTX_ASSEMBLER_CRASHED, "the result of %s cannot be used: %s", result->provider.path,
                     problem);
  const KernelUsage *unaccounted = NULL;
  result->kernels.at = NEW(arena, KernelUsage, result->kernels.count = cubin.kernels.count);
  for (size_t i = 0; i < cubin.kernels.count; i++) {
    KernelUsage *usage = &result->kernels.at[i];
    *usage = (KernelUsage){
        cubin.kernels.at[i].name, cubin.kernels.at[i].registers, cubin.kernels.at[i].stack_bytes, {0}};
    if (!log_read_usage(arena, result->log, usage->name, &usage->logged) && usage->stack_bytes)
      unaccounted = usage;
    // Where assembling is a part of linking, nothing else checks this.
    if (usage->logged.static_shared_bytes > result->target->shared_bytes)
      return error_new(DOTPTX_DOES_NOT_FIT, "%s declares %u bytes of shared memory, and %s has %u",
                       usage->name, usage->logged.static_shared_bytes, result->target->name,
                       result->target->shared_bytes);
  }
  result->notices = log_notices(arena, result->log);
  const char *caution = strstr(result->log, "dotptx warning : ");
  if (caution)
    toolchain_warn(assembly->toolchain,
                   arena_format(arena, "%s: %s", result->provider.path, log_notices(arena, caution).at[0]));
  if (strstr(result->log, "'setmaxnreg' ignored to maintain compatibility across"))
    toolchain_warn(
        assembly->toolchain,
        "this kernel moves registers between its warps, which relocatable code cannot, so it will be slower; "
        "assemble it whole with ptxas or nvptxcompiler, or disable warp-specialize");
  LoggedUsage spills;
  if (assembly->options->fail_on_spill && spiller && log_read_usage(arena, result->log, spiller, &spills))
    return error_new(
        DOTPTX_SPILLED,
        "%s spills registers on %s: %u bytes of stores and %u of loads; allow it more registers, or use more warps or a smaller tile",
        spiller, assembly->target->name, spills.spill_store_bytes, spills.spill_load_bytes);
  if (assembly->options->fail_on_spill && unaccounted)
    return error_new(DOTPTX_SPILLED,
                     "%s may spill registers on %s: it has %u bytes of stack, and %s does not say what for",
                     unaccounted->name, assembly->target->name, unaccounted->stack_bytes,
                     result->provider.path);
  return NULL;
}

static JobInput *renamed_inputs(const Search *search, const Target *renamed) {
  JobInput *inputs = arena_copy(search->arena, search->inputs, search->input_count * sizeof *inputs);
  for (size_t i = 0; i < search->input_count; i++) {
    PtxOutline outline =
        inputs[i].is_ptx ? ptx_outline(search->arena, inputs[i].bytes.data) : (PtxOutline){0};
    const Target *own = arch_target(outline.target) ? target_renamed(arch_target(outline.target)) : NULL;
    if (!own || own->compute_capability != renamed->compute_capability)
      continue;
    uint32_t version = own->min_ptx > LAST_PTX_OF_CUDA_12 ? own->min_ptx : LAST_PTX_OF_CUDA_12;
    inputs[i].bytes = bytes_of(
        ptx_with_target(search->arena, ptx_with_version(search->arena, inputs[i].bytes.data, version), own));
  }
  return inputs;
}

// Returns whether the provider has decided the matter, one way or the other.
static bool offer(Search *search, const Provider *provider, const Target *target, Assembled *out,
                  dotptx_error **error) {
  const Assembly *assembly = search->assembly;
  const JobInput *inputs = target == assembly->target ? search->inputs : renamed_inputs(search, target);
  Attempt attempt = {
      provider,
      {target, inputs, search->input_count, assembly->options, &assembly->toolchain->supervisor},
      search->is_link};
  Run run = try_provider(search->arena, assembly, &attempt);
  if (run.end == RUN_UNSUITED ||
      (run.end == RUN_REFUSED && log_classify(run.log).kind == DOTPTX_ASSEMBLER_MISMATCH)) {
    const char *why = run.trouble ? run.trouble : log_excerpt(search->arena, run.log);
    why = *why ? why + strspn(why, "\n ") : log_classify(run.log).summary;
    text_printf(&search->reasons, "\n  %s: %.*s", tool_path(search, provider), (int)strcspn(why, "\n"), why);
    return false;
  }
  if (run.end == RUN_SUCCEEDED)
    *out = (Assembled){.bytes = run.output,
                       .target = target,
                       .ptx = inputs[0].is_ptx ? inputs[0].bytes.data : NULL,
                       .provider = *provider,
                       .log = run.log};
  else
    *error = failure_of(search, provider, &run);
  return true;
}

// The caller's own ptxas comes before those that the search finds, unless the user has named some.
static bool next_copy(Search *search, const ProviderKind *kind, size_t index, Provider *out) {
  Toolkit *toolkit = &search->assembly->toolchain->toolkit;
  const char *wanted = search->assembly->options->preferred_ptxas;
  char preferred[PATH_MAX];
  if (kind->tool == TOOL_PTXAS && wanted && !toolkit_is_chosen(TOOL_PTXAS) && realpath(wanted, preferred) &&
      index-- == 0) {
    *out = provider_at_path(search->arena, toolkit, kind, copy_string(search->arena, preferred));
    return true;
  }
  return provider_at(search->arena, toolkit, kind, index, out);
}

static bool is_suited(Search *search, const Provider *provider) {
  const char *lack = NULL;
  if (search->is_link && !provider_links(provider))
    lack = provider->kind->link ? "has no nvlink beside it" : "cannot link";
  else if (!search->is_link && search->assembly->options->relocatable && !provider->kind->makes_relocatable)
    lack = "makes no relocatable code";
  if (lack)
    text_printf(&search->reasons, "\n  %s: %s", provider->path, lack);
  search->suited += !lack;
  return !lack;
}

// Thor has two names. Every copy of a kind is offered the one that was asked for before any gets the other.
static bool offer_to_kind(Search *search, const ProviderKind *kind, Assembled *out, dotptx_error **error) {
  const Target *target = search->assembly->target, *renamed = target_renamed(target);
  VEC(Provider) suited = {0};
  size_t count = 0;
  for (Provider provider; next_copy(search, kind, count, &provider); count++) {
    search->found++;
    if (!is_suited(search, &provider))
      continue;
    if (offer(search, &provider, target, out, error))
      return true;
    PUSH(search->arena, suited, provider);
  }
  for (size_t i = 0; renamed && i < suited.count; i++)
    if (offer(search, &suited.at[i], renamed, out, error))
      return true;
  if (!count)
    text_printf(&search->reasons, "\n  %s",
                provider_missing(search->arena, &search->assembly->toolchain->toolkit, kind));
  return false;
}

static dotptx_error *offer_to_all(Search *search, Assembled *out) {
  search->reasons = (Text){.arena = search->arena};
  Kinds kinds = kinds_to_try(search->arena, search->assembly->options);
  dotptx_error *error = NULL;
  for (size_t i = 0; i < kinds.count; i++)
    if (!(kinds.at[i]->only_links && search->assembly->whole_program_only) &&
        offer_to_kind(search, kinds.at[i], out, &error))
      return error;
  const Target *target = search->assembly->target;
  const char *job = search->is_link ? "link" : "assemble", *reasons = text_chars(&search->reasons);
  if (!search->suited)
    return error_new(search->found ? DOTPTX_UNSUPPORTED : DOTPTX_TOOLCHAIN, "nothing here can %s%s:%s", job,
                     search->found && !search->is_link ? " relocatable code" : "", reasons);
  uint32_t version =
      search->inputs[0].is_ptx ? ptx_outline(search->arena, search->inputs[0].bytes.data).version : 0;
  return error_new(DOTPTX_ASSEMBLER_MISMATCH,
                   "nothing here can %s this%s for %s, which needs %s; %s. These were tried:%s", job,
                   version ? arena_format(search->arena, " PTX %u.%u", version / 10, version % 10) : "",
                   target->name, target_toolkits(target), target_advice(target), reasons);
}

// `is_deferred` is set where the providers can link but none makes relocatable code.
static dotptx_error *assemble_or_defer(Arena *arena, const Assembly *assembly, const char *ptx,
                                       const char *source_name, Assembled *out) {
  JobInput input = {bytes_of(ptx_as_ascii(arena, ptx)), true};
  Search search = {arena, assembly, &input, 1, .source_name = source_name};
  dotptx_error *error = offer_to_all(&search, out);
  if (!error || !search.found || search.suited)
    return error;
  dotptx_error_free(error);
  *out = (Assembled){.bytes = input.bytes,
                     .is_deferred = true,
                     .target = assembly->target,
                     .ptx = input.bytes.data,
                     .log = ""};
  return NULL;
}

dotptx_error *assemble_ptx(Arena *arena, const Assembly *assembly, const char *ptx, const char *source_name,
                           Assembled *out) {
  dotptx_error *error = assemble_or_defer(arena, assembly, ptx, source_name, out);
  return error || out->is_deferred ? error : describe_result(arena, assembly, out);
}

// PTX is assembled apart from the link where that is possible, so that it is cached apart too.
static dotptx_error *prepare_input(Arena *arena, const Assembly *assembly, const dotptx_link_input *given,
                                   const char *name, JobInput *input, Text *log) {
  Bytes bytes = {(char *)given->data, given->size};
  if (is_elf(bytes)) {
    Cubin cubin;
    *input = (JobInput){bytes_copy(arena, bytes), false};
    const char *problem = cubin_read(arena, input->bytes, &cubin);
    if (!problem)
      problem = cubin.is_relocatable ? cubin_refusal(cubin.arch, target_arch(assembly->target))
                                     : "it is not relocatable; compile it with --relocatable";
    return problem ? error_new(DOTPTX_BAD_INPUT, "cannot link %s for %s: %s", name, assembly->target->name,
                               problem)
                   : NULL;
  }
  const char *ptx = text_normalize(arena, bytes.data, bytes.size).chars;
  if (!ptx_outline(arena, ptx).version)
    return error_new(DOTPTX_BAD_INPUT, "cannot link %s: it is neither PTX nor a relocatable cubin", name);
  dotptx_assembler_options options = *assembly->options;
  options.relocatable = true;
  Assembly relocating = *assembly;
  relocating.options = &options;
  Assembled object = {0};
  dotptx_error *error = assemble_or_defer(arena, &relocating, ptx, name, &object);
  if (!error) {
    *input = (JobInput){object.bytes, object.is_deferred};
    text_printf(log, "%s", object.log);
  }
  return error;
}

dotptx_error *assemble_link(Arena *arena, const Assembly *assembly, const dotptx_link_input *given,
                            size_t count, Assembled *out) {
  if (!count || assembly->options->relocatable)
    return error_new(DOTPTX_BAD_INPUT, count ? "the result of a link cannot be relocatable"
                                             : "a link needs at least one input");
  JobInput *inputs = NEW(arena, JobInput, count);
  Text log = {.arena = arena};
  dotptx_error *error = NULL;
  for (size_t i = 0; i < count && !error; i++)
    error = prepare_input(arena, assembly, &given[i],
                          given[i].name ? given[i].name : arena_format(arena, "input %zu", i + 1), &inputs[i],
                          &log);
  if (error || (error = offer_to_all(&(Search){arena, assembly, inputs, count, .is_link = true}, out)))
    return error;
  out->log = arena_format(arena, "%s%s", text_chars(&log), out->log);
  return describe_result(arena, assembly, out);
}

// The highest X.Y after any ".version " in a log, times ten; or 0.
static uint32_t highest_version(const char *log) {
  uint32_t highest = 0;
  while ((log = strstr(log, ".version "))) {
    uint32_t version = ptx_read_version(log += strlen(".version "));
    highest = version > highest ? version : highest;
  }
  return highest;
}

const char *raise_ptx_version(Arena *arena, Toolchain *toolchain, const Target *target, const char *ptx) {
  Strings copies = toolkit_find(&toolchain->toolkit, TOOL_PTXAS);
  uint32_t needed = 0;
  size_t answers = 0;
  for (size_t i = 0; i < copies.count; i++) {
    // Asking for an entry that does not exist stops ptxas once it has read the text.
    Process process = {0};
    ADD_WORDS(arena, &process, copies.at[i], "-arch", target->name, "-e", "$none", "kernel.ptx");
    PUSH(arena, process.inputs, (ProcessInput){"kernel.ptx", bytes_of(ptx_as_ascii(arena, ptx))});
    Run run = process_run(arena, &toolchain->supervisor, &process);
    if (run.trouble || log_classify(run.log).kind == DOTPTX_ASSEMBLER_MISMATCH)
      continue;
    answers++;
    needed = highest_version(run.log);
    if (needed || strstr(run.log, "Unknown function"))
      break; // Otherwise a newer one may know the instruction.
  }
  if (!answers)
    needed = LAST_PTX_OF_CUDA_12;
  return needed > ptx_outline(arena, ptx).version ? ptx_with_version(arena, ptx, needed) : ptx;
}
