// The public call: binds a launch as the emulator would, traces it, and runs the model's parts in order.
#include "Estimate/estimate.h"

#include "Runtime/module.h"
#include "Target/compatibility.h"
#include "Target/public.h"

static dotptx_error *choose_card(Model *model, const dotptx_kernel_info *info, const char *gpu) {
  const dotptx_card *card = NULL;
  dotptx_error *error = dotptx_card_find(gpu ? gpu : info->target->name, &card);
  if (error)
    return error;
  model->card = card_named(card->name);
  model->target = target_row(card->target);
  const char *refusal = ptx_refusal(arch_parse(info->target->name), arch_parse(model->target->name));
  return refusal ? error_new(DOTPTX_UNSUPPORTED, "code for %s does not run on the %s: %s", info->target->name,
                             card->name, refusal)
                 : NULL;
}

static dotptx_error *find_occupancy(Model *model, const EmuLaunch *run, uint32_t tensor_columns) {
  uint32_t threads = run->block[0] * run->block[1] * run->block[2];
  model->shared_bytes = run->dynamic_shared_bytes + run->kernel->static_shared_bytes;
  model->occupancy =
      target_occupancy(model->target, (BlockDemand){(threads + WARP_LANES - 1) / WARP_LANES, model->registers,
                                                    model->shared_bytes, tensor_columns});
  return model->occupancy.blocks
             ? NULL
             : error_new(DOTPTX_DOES_NOT_FIT, "a block of %s needs more %s than an SM of the %s has",
                         model->kernel, model->occupancy.limiter, model->card->name);
}

static dotptx_error *trace_launch(Model *model, const dotptx_module *module, const dotptx_launch *given) {
  Launch launch;
  EmuLaunch run;
  dotptx_error *error = launch_prepare(model->arena, module, given, &launch);
  if (error || (error = launch_for_emulator(&launch, module->emulated, &run)) ||
      (error = find_occupancy(model, &run, module->data.info.tmem_columns)))
    return error;
  uint64_t blocks = (uint64_t)run.grid[0] * run.grid[1] * run.grid[2], sms = model->card->multiprocessors;
  uint64_t on_one_sm = (blocks + sms - 1) / sms;
  on_one_sm = on_one_sm < model->occupancy.blocks ? on_one_sm : model->occupancy.blocks;
  run.options.multiprocessors = (uint32_t)sms;
  EmuTraceOptions options = {.resident_blocks = sms * model->occupancy.blocks,
                             .detail = REPLAY_DETAIL / on_one_sm};
  const char *fault = emu_trace(model->arena, module->emulated, &run, options, &model->trace);
  if (fault)
    return error_located(DOTPTX_FAULT, "%s", fault);
  model->sites =
      (uint32_t)(sms + (sms < model->trace.blocks ? model->trace.blocks - sms : 0)) / model->trace.blocks;
  uint32_t columns = model->trace.tensor_columns; // Somebody else's PTX does not declare them.
  return find_occupancy(model, &run,
                        columns < model->target->tmem_columns ? columns : model->target->tmem_columns);
}

static dotptx_error *estimate(Arena *arena, const dotptx_module *module, const dotptx_launch *launch,
                              const dotptx_estimate_options *options, dotptx_estimation *out) {
  if (!module->emulated)
    return error_new(DOTPTX_BAD_INPUT, "an estimate needs a module that is loaded on the emulator");
  Model model = {.arena = arena,
                 .kernel = module->data.info.name,
                 .has_warm_l2 = options->warm_l2,
                 .registers = options->registers,
                 .spill_store_bytes = options->spill_store_bytes,
                 .spill_load_bytes = options->spill_load_bytes};
  dotptx_error *error = choose_card(&model, &module->data.info, options->gpu);
  if (error || (error = trace_launch(&model, module, launch)))
    return error;
  estimate_costs(&model);
  estimate_transfers(&model);
  estimate_steps(&model);
  Forecast forecast = estimate_waves(&model, options->timeline);
  if (forecast.replay.is_stuck)
    return error_new(DOTPTX_UNSUPPORTED,
                     "the time of %s cannot be estimated, because its warps wait for each other in an "
                     "order that changes from run to run",
                     model.kernel);
  estimate_report(&model, &forecast, out);
  out->timeline = options->timeline ? estimate_timeline(&out->arena, &model, &forecast) : NULL;
  return NULL;
}

dotptx_error *dotptx_module_estimate(const dotptx_module *module, const dotptx_launch *launch,
                                     const dotptx_estimate_options *given, dotptx_estimation **out) {
  Arena arena = {0};
  dotptx_estimate_options options;
  dotptx_estimation *estimation = object_new(sizeof *estimation);
  dotptx_error *error = READ_OPTIONS(dotptx_estimate_options, &options, given);
  if (!error)
    error = estimate(&arena, module, launch, &options, estimation);
  arena_free(&arena);
  return HAND_OVER(error, estimation, out, object_free);
}

const dotptx_timing *dotptx_estimation_timing(const dotptx_estimation *estimation) {
  return &estimation->timing;
}
const char *dotptx_estimation_text(const dotptx_estimation *estimation) { return estimation->text; }
const char *dotptx_estimation_json(const dotptx_estimation *estimation) { return estimation->json; }
const char *dotptx_estimation_timeline(const dotptx_estimation *estimation) { return estimation->timeline; }
void dotptx_estimation_free(dotptx_estimation *estimation) { object_free(estimation); }
