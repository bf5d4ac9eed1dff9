#include "Toolchain/assemble.h"

#include "Cuda/cubin.h"
#include "Cuda/ptx_text.h"
#include "Support/encoding.h"

#include <limits.h>
#include <stdlib.h>

// ---- One provider's try

static const char *tool_path(const Job *job) {
  return job->is_link && job->provider.linker ? job->provider.linker : job->provider.path;
}

// Looks at what a tool calls a success, before the cache can keep it.
static Run vetted(Arena *arena, const Job *job, Run run) {
  Cubin cubin;
  const char *problem = cubin_read(arena, run.output, &cubin);
  if (!problem && !arch_is_same_chip(cubin.arch, target_arch(job->target)))
    problem = "it is for another target";
  if (problem)
    return (Run){.end = RUN_CRASHED,
                 .log = run.log,
                 .trouble = arena_format(arena, "gave a result that cannot be used: %s", problem)};
  // A cubin names its release, so only a suspect one costs a question.
  if (!cubin.release || !release_is_suspect(cubin.release, job->target) || job->is_link)
    return run;
  ProviderFacts facts = job->provider.kind->ask(arena, job->provider.path, job->supervisor);
  if (!facts.problem && release_defect(facts))
    return run_ended(RUN_UNSUITED, arena, "is passed over: %s", release_defect(facts));
  const char *caution = facts.problem ? NULL : release_caution(facts, job->target);
  if (caution)
    run.log = arena_format(arena, CAUTION_MARK "%s\n%s", caution, run.log);
  return run;
}

static Run perform(Arena *arena, const void *context) {
  const Job *job = context;
  const ProviderKind *kind = job->provider.kind;
  if (kind->runs_in_process) {
    ProviderFacts facts = kind->ask(arena, job->provider.path, job->supervisor);
    if (facts.problem)
      return run_ended(RUN_UNSUITED, arena, "%s", facts.problem);
    if (!release_knows(facts.release, job->target))
      return run_ended(RUN_UNSUITED, arena, "is of CUDA %s, which does not know %s",
                       release_name(arena, facts), job->target->name);
  }
  Run run = kind->run(arena, job);
  return run.end == RUN_SUCCEEDED ? vetted(arena, job, run) : run;
}

static Run try_provider(Arena *arena, const Assembly *assembly, const Job *job) {
  if (assembly->no_cache)
    return perform(arena, job);
  CacheKey key;
  cache_key_init(&key, job->is_link ? "link" : "cubin");
  cache_key_add_string(&key, toolkit_fingerprint(arena, tool_path(job)));
  cache_key_add_string(&key, job->target->name);
  Strings flags = ptxas_flags(arena, job->options);
  cache_key_add_strings(&key, flags.at, flags.count);
  for (size_t i = 0; i < job->input_count; i++)
    cache_key_add(&key, job->inputs[i].bytes.data, job->inputs[i].bytes.size);
  return toolchain_cached_run(assembly->toolchain, arena, &key, perform, job);
}

// ---- The composite

typedef struct {
  Arena *arena;
  const Assembly *assembly;
  const JobInput *inputs;
  size_t input_count;
  bool is_link;
  const char *source_name;
  Assembled *out;
  dotptx_error *error; // Of the provider that took the job.
  Text reasons;        // Why each provider was passed over.
  size_t found;        // Providers, suited or not.
  size_t suited;
} Search;

static dotptx_error *failure_of(const Search *search, const Job *job, const Run *run) {
  static const dotptx_error_kind kinds[] = {[RUN_NO_ROOM] = DOTPTX_TOOLCHAIN,
                                            [RUN_CRASHED] = DOTPTX_ASSEMBLER_CRASHED,
                                            [RUN_TIMED_OUT] = DOTPTX_TIMED_OUT,
                                            [RUN_CANCELLED] = DOTPTX_CANCELLED};
  Diagnosis diagnosis =
      run->end == RUN_REFUSED ? log_classify(run->log) : (Diagnosis){kinds[run->end], run->trouble, 0};
  const char *place = diagnosis.line && search->source_name
                          ? arena_format(search->arena, "%s:%u:1", search->source_name, diagnosis.line)
                          : "dotptx";
  return error_located(diagnosis.kind, "%s: error: %s for %s, %s %s%s", place,
                       job->is_link ? "linking" : "assembling", search->assembly->target->name,
                       tool_path(job), diagnosis.summary, log_excerpt(search->arena, run->log));
}

static JobInput *renamed_inputs(const Search *search, const Target *renamed) {
  Arena *arena = search->arena;
  JobInput *inputs = arena_copy(arena, search->inputs, search->input_count * sizeof *inputs);
  for (JobInput *input = inputs; input < inputs + search->input_count; input++) {
    const Target *written = input->is_ptx ? arch_target(ptx_outline(arena, input->bytes.data).target) : NULL;
    const Target *own = written ? target_renamed(written) : NULL;
    if (!own || own->compute_capability != renamed->compute_capability)
      continue;
    uint32_t version = own->min_ptx > LAST_PTX_OF_CUDA_12 ? own->min_ptx : LAST_PTX_OF_CUDA_12;
    input->bytes = bytes_of(ptx_with_target(arena, ptx_with_version(arena, input->bytes.data, version), own));
  }
  return inputs;
}

// Returns whether the provider has decided the matter, one way or the other.
static bool offer(Search *search, Provider provider, const Target *target) {
  const Assembly *assembly = search->assembly;
  const JobInput *inputs = target == assembly->target ? search->inputs : renamed_inputs(search, target);
  Job job = {provider,
             target,
             inputs,
             search->input_count,
             search->is_link,
             assembly->options,
             &assembly->toolchain->supervisor};
  Run run = try_provider(search->arena, assembly, &job);
  if (run.end == RUN_UNSUITED ||
      (run.end == RUN_REFUSED && log_classify(run.log).kind == DOTPTX_ASSEMBLER_MISMATCH)) {
    const char *why = run.trouble ? run.trouble : log_excerpt(search->arena, run.log);
    why = *why ? why + strspn(why, "\n ") : log_classify(run.log).summary;
    text_printf(&search->reasons, "\n  %s: %.*s", tool_path(&job), (int)strcspn(why, "\n"), why);
    return false;
  }
  if (run.end == RUN_SUCCEEDED)
    *search->out = (Assembled){.bytes = run.output,
                               .target = target,
                               .ptx = inputs[0].is_ptx ? inputs[0].bytes.data : NULL,
                               .provider = provider,
                               .log = run.log};
  else
    search->error = failure_of(search, &job, &run);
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
    lack = provider->kind->links ? "has no nvlink beside it" : "cannot link";
  else if (!search->is_link && search->assembly->options->relocatable && !provider->kind->makes_relocatable)
    lack = "makes no relocatable code";
  if (lack)
    text_printf(&search->reasons, "\n  %s: %s", provider->path, lack);
  search->suited += !lack;
  return !lack;
}

// Thor has two names. Every copy of a kind is offered the one that was asked for before any gets the other.
static bool offer_to_kind(Search *search, const ProviderKind *kind) {
  const Target *target = search->assembly->target, *renamed = target_renamed(target);
  VEC(Provider) suited = {0};
  size_t count = 0;
  for (Provider provider; next_copy(search, kind, count, &provider); count++) {
    search->found++;
    if (!is_suited(search, &provider))
      continue;
    if (offer(search, provider, target))
      return true;
    PUSH(search->arena, suited, provider);
  }
  FOR_EACH (provider, suited)
    if (renamed && offer(search, provider, renamed))
      return true;
  if (!count)
    text_printf(&search->reasons, "\n  %s",
                provider_missing(search->arena, &search->assembly->toolchain->toolkit, kind));
  return false;
}

typedef VEC(const ProviderKind *) Kinds;

// A user who names the very files wants no other.
static Kinds kinds_to_try(Arena *arena, const dotptx_assembler_options *options) {
  Kinds kinds = {0};
  Strings names = split_list(arena, options->providers, ',');
  FOR_EACH (name, names)
    PUSH(arena, kinds, provider_kind_named(name));
  for (size_t i = 0; i < PROVIDER_KINDS && !names.count; i++)
    if (provider_kinds[i]->tool != TOOL_COUNT && toolkit_is_chosen(provider_kinds[i]->tool))
      PUSH(arena, kinds, provider_kinds[i]);
  return kinds.count ? kinds : (Kinds){(const ProviderKind **)provider_kinds, PROVIDER_KINDS, 0};
}

static dotptx_error *offer_to_all(Search *search) {
  search->reasons = (Text){.arena = search->arena};
  Kinds kinds = kinds_to_try(search->arena, search->assembly->options);
  FOR_EACH (kind, kinds)
    if (!(kind->only_links && search->assembly->whole_program_only) && offer_to_kind(search, kind))
      return search->error;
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

// ---- Assembling and linking

// `is_deferred` is set where the providers can link but none makes relocatable code.
static dotptx_error *assemble_or_defer(Arena *arena, const Assembly *assembly, const char *ptx,
                                       const char *source_name, Assembled *out) {
  JobInput input = {bytes_of(ptx_as_ascii(arena, ptx)), true};
  Search search = {arena, assembly, &input, 1, .source_name = source_name, .out = out};
  dotptx_error *error = offer_to_all(&search);
  if (!error || !search.found || search.suited)
    return error;
  dotptx_error_free(error);
  *out = (Assembled){.bytes = input.bytes, .is_deferred = true, .target = assembly->target, .log = ""};
  return NULL;
}

dotptx_error *assemble_ptx(Arena *arena, const Assembly *assembly, const char *ptx, const char *source_name,
                           Assembled *out) {
  dotptx_error *error = assemble_or_defer(arena, assembly, ptx, source_name, out);
  return error || out->is_deferred ? error : read_usages(arena, assembly, out);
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
  Bytes ptx;
  const char *problem = text_decode(arena, bytes, &ptx);
  if (problem)
    return error_new(DOTPTX_BAD_INPUT, "cannot link %s: %s", name, problem);
  if (!ptx_outline(arena, ptx.data).version)
    return error_new(DOTPTX_BAD_INPUT, "cannot link %s: it is neither PTX nor a relocatable cubin", name);
  dotptx_assembler_options options = *assembly->options;
  options.relocatable = true;
  Assembly relocating = *assembly;
  relocating.options = &options;
  Assembled object = {0};
  dotptx_error *error = assemble_or_defer(arena, &relocating, ptx.data, name, &object);
  if (!error) {
    *input = (JobInput){object.bytes, object.is_deferred};
    text_printf(log, "%s", object.log);
  }
  return error;
}

dotptx_error *assemble_link(Arena *arena, const Assembly *assembly, const dotptx_link_input *given,
                            size_t count, Assembled *out) {
  if (!count)
    return error_new(DOTPTX_BAD_INPUT, "a link needs at least one input");
  if (assembly->options->relocatable)
    return error_new(DOTPTX_BAD_INPUT, "the result of a link cannot be relocatable");
  JobInput *inputs = NEW(arena, JobInput, count);
  Text log = {.arena = arena};
  dotptx_error *error = NULL;
  for (size_t i = 0; i < count && !error; i++)
    error = prepare_input(arena, assembly, &given[i],
                          given[i].name ? given[i].name : arena_format(arena, "input %zu", i + 1), &inputs[i],
                          &log);
  if (error || (error = offer_to_all(&(Search){arena, assembly, inputs, count, .is_link = true, .out = out})))
    return error;
  out->log = arena_format(arena, "%s%s", text_chars(&log), out->log);
  return read_usages(arena, assembly, out);
}
