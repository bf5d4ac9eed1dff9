// Targets by name, and the GPUs of this machine.
#include "Runtime/devices.h"

#include "Cuda/driver.h"
#include "Support/object.h"
#include "Support/text.h"
#include "Target/cards.h"
#include "Target/public.h"

#include <pthread.h>
#include <string.h>
#include <strings.h>

static const Target *target_of_device(const CudaDevice *device) {
  const Target *plain = arch_target((Arch){.number = device->compute_capability});
  return plain ? target_best_variant(plain) : NULL;
}

static dotptx_gpu gpus[CUDA_MAX_DEVICES];

static void describe_gpus(void) {
  const Cuda *cuda = cuda_driver();
  for (size_t i = 0; i < cuda->device_count; i++) {
    const CudaDevice *device = &cuda->devices[i];
    gpus[i] = (dotptx_gpu){device->name, device->compute_capability, target_public(target_of_device(device)),
                           device->multiprocessors, cuda->release};
  }
}

const dotptx_gpu *dotptx_gpu_at(size_t index) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, describe_gpus);
  return index < cuda_driver()->device_count ? &gpus[index] : NULL;
}

dotptx_error *dotptx_gpu_name(const char **out) {
  if (cuda_driver()->absent)
    return error_new(DOTPTX_NO_DEVICE, "there is no GPU: %s", cuda_driver()->absent);
  *out = cuda_current_device()->name;
  return NULL;
}

dotptx_error *target_of_gpu(const Target **out) {
  const char *name = NULL;
  dotptx_error *error = dotptx_gpu_name(&name);
  if (error || (*out = target_of_device(cuda_current_device())))
    return error;
  return error_new(
      DOTPTX_UNSUPPORTED,
      "%s is an sm_%d, which is an unknown target; it may run the PTX of a target with no suffix", name,
      cuda_current_device()->compute_capability);
}

static dotptx_error *refuse_spelling(const char *spelling) {
  Arena arena = {0};
  Text known = {.arena = &arena};
  for (const Target *row = targets; row < targets + target_count; row++)
    if (!row->suffix)
      text_printf(&known, " %d", row->compute_capability);
  dotptx_error *error;
  if (spelling)
    error = error_new(DOTPTX_UNSUPPORTED,
                      "unknown target '%s'; the capabilities are%s (see `dotptx targets` and `dotptx cards`)",
                      spelling, known.chars);
  else
    error =
        error_new(DOTPTX_BAD_INPUT,
                  "no target was given, and there is no GPU to take it from; the choices are%s, and portable",
                  known.chars);
  arena_free(&arena);
  return error;
}

static bool is_native(const char *spelling) { return !spelling || strcasecmp(spelling, "native") == 0; }

dotptx_error *dotptx_target_find(const char *spelling, const dotptx_target **out) {
  const Target *row = NULL;
  dotptx_error *error = NULL;
  if (!spelling && cuda_driver()->absent)
    error = refuse_spelling(NULL);
  else if (is_native(spelling))
    error = target_of_gpu(&row);
  else if (card_named(spelling))
    row = target_parse(card_named(spelling)->target);
  else if (!(row = strcasecmp(spelling, "portable") == 0 ? target_portable() : target_parse(spelling)))
    error = refuse_spelling(spelling);
  if (!error)
    *out = target_public(row);
  return error;
}

static dotptx_error *refuse_card(const char *spelling) {
  Arena arena = {0};
  Text known = {.arena = &arena};
  for (const Card *card = cards; card < cards + card_count; card++)
    text_printf(&known, " %s", card->name);
  dotptx_error *error =
      error_new(DOTPTX_UNSUPPORTED, "no card is known for '%s'; the cards are%s", spelling, known.chars);
  arena_free(&arena);
  return error;
}

// The driver's name for a GPU has the card's among its words, as in "NVIDIA GeForce RTX 4090".
static const Card *card_of_device(const CudaDevice *device) {
  Arena arena = {0};
  Text joined = {.arena = &arena};
  Strings words = split_list(&arena, device->name, ' ');
  FOR_EACH (word, words)
    text_printf(&joined, "%s", word);
  const Card *found = NULL;
  for (const Card *card = cards; card < cards + card_count; card++) {
    bool matches = arch_parse(card->target).number == device->compute_capability &&
                   strcasestr(text_chars(&joined), card->name);
    found = matches && (!found || strlen(card->name) > strlen(found->name)) ? card : found;
  }
  arena_free(&arena);
  return found;
}

dotptx_error *dotptx_card_find(const char *spelling, const dotptx_card **out) {
  const Card *card = is_native(spelling) ? NULL : card_named(spelling);
  const dotptx_target *target = NULL;
  dotptx_error *error = card ? NULL : dotptx_target_find(spelling, &target);
  if (error && is_native(spelling))
    return error;
  dotptx_error_free(error);
  if (target && is_native(spelling))
    card = card_of_device(cuda_current_device());
  if (target && !card)
    card = card_of_target(target_row(target));
  if (!card)
    return refuse_card(target ? target->name : spelling);
  *out = dotptx_card_at((size_t)(card - cards));
  return NULL;
}

dotptx_error *arch_find(const char *spelling, Arch *out) {
  const dotptx_target *known = NULL;
  dotptx_error *error = dotptx_target_find(spelling, &known);
  if (known)
    *out = arch_parse(known->name);
  else
    *out = !is_native(spelling)
               ? arch_parse(spelling)
               : (Arch){.number = cuda_driver()->absent ? 0 : cuda_current_device()->compute_capability};
  // A known chip with a suffix that it lacks is a mistake, not a chip to come.
  if (!known && (!out->number || arch_target((Arch){.number = out->number})))
    return error;
  dotptx_error_free(error);
  return NULL;
}
