// Matches an instruction against rows, and hands out its modifiers.
#include "Emulator/Ptx/decoder.h"

#include <stdlib.h>

// Valid PTX, which gets a better answer than "unknown".
#define UNMODELLED_OPCODES                                                                                   \
  "wmma tex tld4 txq suld sust sured suq istypep multimem alloca stacksave stackrestore"
#define UNMODELLED_MODIFIERS "sp sp::ordered_metadata b1 ws ashift shift rs im2col::w im2col::w::128"

void ptx_reject(Decoder *d, const char *format, ...) {
  va_list args;
  va_start(args, format);
  ptx_error(d->loader, d->opcode, "%s: %s", d->in->opcode, arena_vformat(d->loader->scratch, format, args));
  va_end(args);
}

void ptx_need_sm(Decoder *d, unsigned sm) { ptx_require_sm(d->loader, d->opcode, d->in->opcode, sm); }

void ptx_need_feature(Decoder *d, uint32_t feature) {
  const PtxTarget *target = &d->loader->module->target;
  if ((target->features & feature) != feature)
    ptx_reject(d, "this does not exist on %s", target->name);
}

static bool word_is(const char *word, const char *start, size_t length) {
  return word[0] == start[0] && strncmp(word, start, length) == 0 && !word[length];
}

static int position_in(const char *word, const char *list) {
  for (int position = 0; *list; position++) {
    size_t length = strcspn(list, " ");
    if (word_is(word, list, length))
      return position;
    list += length + (list[length] == ' ');
  }
  return -1;
}

bool ptx_listed(const char *word, const char *list) { return position_in(word, list) >= 0; }

// The first untaken modifier that is in the list, which it takes; or NULL.
static const char *take_listed(Decoder *d, const char *list) {
  for (size_t i = 0; i < d->modifier_count; i++) {
    if (!d->taken[i] && ptx_listed(d->modifiers[i].text, list)) {
      d->taken[i] = true;
      return d->modifiers[i].text;
    }
  }
  return NULL;
}

int ptx_choice(Decoder *d, const char *list) {
  const char *modifier = take_listed(d, list);
  return modifier ? position_in(modifier, list) : -1;
}

unsigned ptx_required_choice(Decoder *d, const char *list) {
  int choice = ptx_choice(d, list);
  if (choice >= 0)
    return (unsigned)choice;
  ptx_reject(d, "one of these modifiers is needed: %s", list);
  return 0;
}

bool ptx_take_flag(Decoder *d, const char *modifier, InstrFlag flag) {
  bool present = ptx_take(d, modifier);
  if (present)
    d->in->flags |= flag;
  return present;
}

const Type *ptx_type(Decoder *d, const char *list) {
  const char *name = take_listed(d, list);
  if (name)
    return emu_type(name);
  ptx_reject(d, "one of these types is needed: %s", list);
  return emu_find_type(list, strcspn(list, " "));
}

Space ptx_space(Decoder *d, const char *list) {
  static const char *const spellings[] = {[SPACE_GLOBAL] = "global",
                                          [SPACE_SHARED] = "shared shared::cta shared::cluster",
                                          [SPACE_LOCAL] = "local",
                                          [SPACE_CONST] = "const",
                                          [SPACE_PARAM] = "param param::entry param::func"};
  const char *name = take_listed(d, list);
  d->in->space = SPACE_GENERIC;
  for (Space space = SPACE_GLOBAL; name && space < COUNT_OF(spellings); space++)
    if (ptx_listed(name, spellings[space]))
      d->in->space = space;
  if (name ? strcmp(name, "shared::cluster") == 0 : ptx_listed("shared::cluster", list))
    d->in->flags |= FLAG_REMOTE;
  return d->in->space;
}

void ptx_ordering(Decoder *d, const char *list) {
  const char *ordering = take_listed(d, list);
  int scope = ptx_choice(d, "cta cluster gpu sys");
  d->in->scope = scope == SCOPE_OF_BLOCK || scope == SCOPE_OF_CLUSTER ? (ThreadScope)scope : SCOPE_OF_GPU;
  if (!ordering || strcmp(ordering, "weak") == 0)
    return;
  d->in->flags |= FLAG_STRONG | (ptx_listed(ordering, "acquire acq_rel sc") ? FLAG_ACQUIRE : 0) |
                  (ptx_listed(ordering, "release acq_rel sc") ? FLAG_RELEASE : 0) |
                  (strcmp(ordering, "volatile") == 0 ? FLAG_VOLATILE : 0);
}

static unsigned read_extent(const char **text, char letter) {
  if (**text != letter)
    return 0;
  char *end;
  unsigned long extent = strtoul(*text + 1, &end, 10);
  *text = end;
  return extent <= 256 ? (unsigned)extent : 0;
}

void ptx_shape(Decoder *d, unsigned *m, unsigned *n, unsigned *k) {
  for (size_t i = 0; i < d->modifier_count; i++) {
    const char *text = d->modifiers[i].text;
    *m = read_extent(&text, 'm');
    *n = read_extent(&text, 'n');
    *k = read_extent(&text, 'k');
    if (*m && *n && *k && !*text) {
      d->taken[i] = true;
      return;
    }
  }
  *m = *n = *k = 0;
  ptx_reject(d, "a shape such as .m16n8k16 is needed");
}

static bool take_part(Decoder *d, const char *part, size_t length) {
  for (size_t i = 0; i < d->modifier_count; i++)
    if (!d->taken[i] && word_is(d->modifiers[i].text, part, length))
      return d->taken[i] = true;
  return false;
}

static bool take_row(Decoder *d, const Opcode *row) {
  const char *part = row->name;
  if (part[0] != d->opcode.text[0] || !word_is(d->opcode.text, part, strcspn(part, ".")))
    return false;
  memset(d->taken, 0, sizeof d->taken);
  while ((part = strchr(part, '.'))) {
    part++;
    if (!take_part(d, part, strcspn(part, ".")))
      return false;
  }
  const char *type = row->types ? take_listed(d, row->types) : "b32";
  d->in->type = d->in->from = type ? emu_type(type) : NULL;
  return type != NULL;
}

const Opcode *ptx_match_row(Decoder *d, const Opcode *rows) {
  for (const Opcode *row = rows; row->name; row++)
    if (take_row(d, row))
      return row;
  return NULL;
}

void ptx_refuse_unmodelled(Decoder *d) {
  if (ptx_listed(d->opcode.text, UNMODELLED_OPCODES))
    ptx_reject(d, "this instruction is not modelled");
  const char *modifier = take_listed(d, UNMODELLED_MODIFIERS);
  if (modifier)
    ptx_reject(d, "'.%s' is not modelled", modifier);
}

static const Reg *keep_registers(Arena *arena, const Reg *regs, size_t count) {
  Reg *kept = NEW(arena, Reg, count < MIN_OPERANDS ? MIN_OPERANDS : count);
  return count ? memcpy(kept, regs, count * sizeof *regs) : kept;
}

void ptx_append(Loader *loader, Instr in) {
  in.dst = keep_registers(loader->arena, in.dst, in.dst_count);
  in.src = keep_registers(loader->arena, in.src, in.src_count);
  in.source_file = loader->source_file;
  in.source_line = loader->source_line;
  in.source_column = loader->source_column;
  PUSH(loader->arena, loader->module->code, in);
}
