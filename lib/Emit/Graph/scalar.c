#include "Emit/Graph/scalar.h"

#include <string.h>

Node *f32(Builder *b, float number) {
  int32_t bits;
  memcpy(&bits, &number, sizeof bits);
  return constant(b, TY_F32, bits);
}

Ty stored_as(Ty ty) {
  if (ty == TY_POINTER)
    return TY_I64;
  return ty_bits(ty) == 8 ? TY_I8 : ty;
}

static int64_t wrapping_sum(int64_t x, int64_t y) { return (int64_t)((uint64_t)x + (uint64_t)y); }
static int64_t wrapping_product(int64_t x, int64_t y) { return (int64_t)((uint64_t)x * (uint64_t)y); }

static Node *binary(Builder *b, const char *recipe, NodeKind kind, Node *x, Node *y) {
  Node *node = pure(b, x->type, recipe, NODES(x, y));
  node->kind = kind;
  return node;
}

// NULL if nothing else is left.
Node *without_constant(Node *x, int64_t *removed) {
  if (is_constant(x)) {
    *removed = x->bits;
    return NULL;
  }
  if (x->kind == NODE_ADD && is_constant(x->in[1])) {
    *removed = x->in[1]->bits;
    return x->in[0];
  }
  *removed = 0;
  return x;
}

static Node *add_terms(Builder *b, Node *x, Node *y) {
  if (!x || !y)
    return x ? x : y;
  if (x->depth > y->depth)
    return add_terms(b, y, x);
  if (y->kind == NODE_ADD && x->depth < y->depth && y->in[0]->depth < y->depth)
    return binary(b, "llvm.add", NODE_ADD, add_terms(b, y->in[0], x), y->in[1]);
  return binary(b, "llvm.add", NODE_ADD, x, y);
}

static Node *plus_constant(Builder *b, Node *x, Type type, int64_t number) {
  Node *rest = constant(b, (Ty)type, number);
  if (!x)
    return rest;
  return rest->bits ? binary(b, "llvm.add", NODE_ADD, x, rest) : x;
}

Node *add(Builder *b, Node *x, Node *y) {
  int64_t in_x, in_y;
  Node *sum = add_terms(b, without_constant(x, &in_x), without_constant(y, &in_y));
  return plus_constant(b, sum, x->type, wrapping_sum(in_x, in_y));
}

Node *subtract(Builder *b, Node *x, Node *y) {
  int64_t in_x, in_y;
  Node *left = without_constant(x, &in_x), *right = without_constant(y, &in_y);
  if (!left && right)
    return pure(b, x->type, "llvm.sub", NODES(x, y));
  Node *difference = right ? pure(b, x->type, "llvm.sub", NODES(left, right)) : left;
  return plus_constant(b, difference, x->type, wrapping_sum(in_x, wrapping_product(in_y, -1)));
}

Node *multiply(Builder *b, Node *x, Node *y) {
  // A constant goes on the right, and otherwise the factor that changes less often.
  if (!is_constant(y) && (is_constant(x) || y->depth > x->depth))
    return multiply(b, y, x);
  if (is_constant(x))
    return like(b, x, wrapping_product(x->bits, y->bits));
  if (equals(y, 0) || equals(y, 1))
    return y->bits ? x : y;
  if (is_constant(y) && x->kind == NODE_MUL && is_constant(x->in[1]))
    return multiply_imm(b, x->in[0], wrapping_product(x->in[1]->bits, y->bits));
  if (is_constant(y) && x->kind == NODE_QUOTIENT && y->bits == 1LL << x->in[1]->bits)
    return x->in[0];
  // Distributing pays where one of the products is a constant or can leave the loop.
  if (x->kind == NODE_ADD && ((is_constant(y) && is_constant(x->in[1])) ||
                              (y->depth < x->depth && min_int(x->in[0]->depth, x->in[1]->depth) < x->depth)))
    return add(b, multiply(b, x->in[0], y), multiply(b, x->in[1], y));
  return binary(b, "llvm.mul", NODE_MUL, x, y);
}

Node *exact_quotient(Builder *b, Node *x, int64_t power_of_two) {
  return binary(b, "llvm.ashr", NODE_QUOTIENT, x, like(b, x, log2_of(power_of_two)));
}

Node *bit_and(Builder *b, Node *x, Node *y) {
  if (is_constant(x))
    return is_constant(y) ? like(b, x, x->bits & y->bits) : bit_and(b, y, x);
  if (equals(y, 0))
    return y;
  return equals(y, -1) || x == y ? x : pure(b, x->type, "llvm.and", NODES(x, y));
}

Node *bit_or(Builder *b, Node *x, Node *y) {
  if (is_constant(x))
    return is_constant(y) ? like(b, x, x->bits | y->bits) : bit_or(b, y, x);
  return equals(y, 0) || x == y ? x : pure(b, x->type, "llvm.or", NODES(x, y));
}

Node *bit_xor(Builder *b, Node *x, Node *y) {
  if (is_constant(x))
    return is_constant(y) ? like(b, x, x->bits ^ y->bits) : bit_xor(b, y, x);
  return equals(y, 0) ? x : pure(b, x->type, "llvm.xor", NODES(x, y));
}

static uint64_t unsigned_bits(const Node *x) {
  return (uint64_t)x->bits << (64 - bits_of(x)) >> (64 - bits_of(x));
}

Node *shift(Builder *b, Node *x, int left) {
  if (is_constant(x))
    return like(b, x, (int64_t)(left >= 0 ? unsigned_bits(x) << left : unsigned_bits(x) >> -left));
  if (left > 0)
    return pure(b, x->type, "llvm.shl", NODES(x, like(b, x, left)));
  return left < 0 ? pure(b, x->type, "llvm.lshr", NODES(x, like(b, x, -left))) : x;
}

// Input bits that move the same distance go together.
Node *apply_bitmap(Builder *b, const BitMap *map, Node *x) {
  Node *image = like(b, x, 0);
  for (int distance = 1 - map->bits; distance < MAX_BITS; distance++) {
    uint32_t moving = 0;
    for (int bit = max_int(-distance, 0); bit < map->bits && bit + distance < MAX_BITS; bit++)
      moving |= (map->image[bit] >> (bit + distance) & 1) << bit;
    if (moving)
      image = bit_xor(b, image, shift(b, and_imm(b, x, moving), distance));
  }
  return image;
}

Node *compare(Builder *b, int predicate, Node *x, Node *y) {
  // arith and llvm number their predicates alike.
#define PREDICATES(op)                                                                                       \
  {op " {predicate = 0 : i64}",  op " {predicate = 1 : i64}",  op " {predicate = 2 : i64}",                  \
   op " {predicate = 3 : i64}",  op " {predicate = 4 : i64}",  op " {predicate = 5 : i64}",                  \
   op " {predicate = 6 : i64}",  op " {predicate = 7 : i64}",  op " {predicate = 8 : i64}",                  \
   op " {predicate = 9 : i64}",  op " {predicate = 10 : i64}", op " {predicate = 11 : i64}",                 \
   op " {predicate = 12 : i64}", op " {predicate = 13 : i64}", op " {predicate = 14 : i64}",                 \
   op " {predicate = 15 : i64}"}
  static const char *const of_integers[] = PREDICATES("llvm.icmp");
  static const char *const of_floats[] = PREDICATES("llvm.fcmp");
  if (ty_is_float((Ty)x->type))
    return pure(b, TY_I1, of_floats[predicate], NODES(x, y));
  if (is_constant(x) && is_constant(y))
    switch (predicate) {
    case CMP_EQ: return constant(b, TY_I1, x == y);
    case CMP_NE: return constant(b, TY_I1, x != y);
    case CMP_SLT: return constant(b, TY_I1, x->bits < y->bits);
    default: break;
    }
  return pure(b, TY_I1, of_integers[predicate], NODES(x, y));
}

Node *choose(Builder *b, Node *condition, Node *x, Node *y) {
  if (is_constant(condition) || x == y)
    return equals(condition, 0) ? y : x;
  Node *choice = pure(b, x->type, "llvm.select", NODES(condition, x, y));
  choice->kind = NODE_CHOICE;
  return choice;
}

Node *resize(Builder *b, Node *x, Ty to, bool is_signed) {
  if (x->type == (Type)to)
    return x;
  if (is_constant(x))
    return constant(b, to, is_signed ? x->bits : (int64_t)unsigned_bits(x));
  if (ty_bits(to) < bits_of(x))
    return pure(b, to, "llvm.trunc", NODES(x));
  return pure(b, to, is_signed ? "llvm.sext" : "llvm.zext", NODES(x));
}

Node *element_of(Builder *b, Node *vector, int index, Ty ty) {
  return pure(b, ty, "llvm.extractelement", NODES(vector, i32(b, index)));
}

static Node *part_of(Builder *b, Node *word, int first_byte, Ty ty) {
  if (is_constant(word))
    return constant(b, ty, word->bits >> 8 * first_byte);
  Node *part = ty == TY_I8 ? resize(b, shift(b, word, -8 * first_byte), TY_I8, false)
                           : element_of(b, bitcast(b, word, vector_type(b, ty, 2)), first_byte / 2, ty);
  part->word = word;
  part->first_byte = first_byte;
  return part;
}

Node *in_low_part(Builder *b, Node *x) {
  if (x->word && !x->first_byte)
    return x->word;
  return resize(b, bitcast(b, x, ty_integer(bits_of(x))), TY_I32, false);
}

Node *from_low_part(Builder *b, Node *word, Ty ty) {
  return word->type == (Type)ty ? word : part_of(b, word, 0, ty);
}

Node *bitcast(Builder *b, Node *x, Type to) {
  if (x->type == to)
    return x;
  if (x->kind == NODE_BITCAST)
    return bitcast(b, x->in[0], to);
  if (to < TY_COUNT && (is_constant(x) || x->word))
    return x->word ? part_of(b, x->word, x->first_byte, (Ty)to) : constant(b, (Ty)to, x->bits);
  Node *cast = pure(b, to, "llvm.bitcast", NODES(x));
  cast->kind = NODE_BITCAST;
  return cast;
}

Node *permute_bytes(Builder *b, Node *low, Node *high, Node *selector) {
  return equals(selector, 0x3210)
             ? low
             : pure(b, TY_I32, "nvvm.prmt {mode = #nvvm.permute_mode<default>}", NODES(low, high, selector));
}

// The constant is added beside the access, since instruction selection looks at one block at a time.
Node *pointer_to(Builder *b, Node *address, int space) {
  static const char *const spellings[] = {"!llvm.ptr",    "!llvm.ptr<1>", "", "!llvm.ptr<3>", "", "",
                                          "!llvm.ptr<6>", "!llvm.ptr<7>"};
  Type type = named_type(b, spellings[space]);
  int64_t offset;
  Node *base = without_constant(address, &offset);
  if (!base || !offset)
    return pure(b, type, "llvm.inttoptr", NODES(address));
  return pinned(b, type, "llvm.getelementptr {elem_type = i8, rawConstantIndices = array<i32: -2147483648>}",
                NODES(pure(b, type, "llvm.inttoptr", NODES(base)), like(b, address, offset)));
}

Node *member_of(Builder *b, Node *aggregate, int index, Type type) {
  return pure(b, type, FORMAT(b, "llvm.extractvalue {position = array<i64: %d>}", index), NODES(aggregate));
}

Node *make_vector(Builder *b, int count, Node *const *elements) {
  Type type = vector_type(b, elements[0]->type, count);
  Node *vector = pure(b, type, "llvm.mlir.poison", 0, NULL);
  for (int i = 0; i < count; i++)
    vector = pure(b, type, "llvm.insertelement", NODES(vector, elements[i], i32(b, i)));
  return vector;
}

Node *pair_of(Builder *b, Node *first, Node *second) {
  Node *whole = first->count == 2 ? first->in[0] : NULL;
  bool are_its_halves = whole && whole->type == vector_type(b, first->type, 2) &&
                        first == element_of(b, whole, 0, (Ty)first->type) &&
                        second == element_of(b, whole, 1, (Ty)first->type);
  return are_its_halves ? whole : make_vector(b, NODES(first, second));
}

Words words_for(Builder *b, Ty ty, int values) {
  int bytes = ty_bytes(ty) * values, word_bytes = ty_bytes(ty) == 8 ? 8 : min_int(bytes, 4);
  return (Words){bytes / word_bytes, ty_integer(8 * word_bytes), NEW(b->arena, Node *, bytes / word_bytes)};
}

// Up to four bytes or two halves in one i32, with one prmt for each two words that they come from.
static Node *pack_word(Builder *b, int count, Node *const *values) {
  int bytes = ty_bytes((Ty)values[0]->type), known = 0, selector = 0x3210;
  uint64_t bits = 0;
  for (uint64_t place = 1; known < count && is_constant(values[known]); place *= bytes == 2 ? 0x10000 : 0x100)
    bits += unsigned_bits(values[known++]) * place;
  if (known == count)
    return i32(b, (int64_t)bits);
  if (bytes == 2 && !(values[0]->word && values[1]->word))
    return bitcast(b, make_vector(b, 2, values), TY_I32);
  Node *sources[2] = {0};
  for (int i = 0; i < count; i++) {
    Node *word = values[i]->word ? values[i]->word : resize(b, values[i], TY_I32, false);
    int side = !sources[0] || sources[0] == word ? 0 : 1; // Which of prmt's two inputs it is.
    if (sources[side] && sources[side] != word)
      return permute_bytes(b, pack_word(b, 2, values), pack_word(b, 2, values + 2), i32(b, 0x5410));
    sources[side] = word;
    for (int byte = 0; byte < bytes; byte++) {
      int digit = 4 * (i * bytes + byte);
      selector = (selector & ~(0xf << digit)) |
                 (4 * side + (values[i]->word ? values[i]->first_byte : 0) + byte) << digit;
    }
  }
  return permute_bytes(b, sources[0], sources[1] ? sources[1] : sources[0], i32(b, selector));
}

Words pack(Builder *b, int count, Node *const *values) {
  if (values[0]->type == TY_I1) {
    Node **bytes = NEW(b->arena, Node *, count);
    for (int i = 0; i < count; i++)
      bytes[i] = resize(b, values[i], TY_I8, false);
    values = bytes;
  }
  Words words = words_for(b, (Ty)values[0]->type, count);
  int each = count / words.count;
  for (int i = 0; i < words.count; i++)
    words.at[i] = each == 1 ? bitcast(b, values[i], words.ty)
                            : resize(b, pack_word(b, each, values + (ptrdiff_t)i * each), words.ty, false);
  return words;
}

void unpack(Builder *b, Words words, Ty ty, int count, Node **values) {
  Ty stored = ty == TY_I1 ? TY_I8 : stored_as(ty);
  for (int i = 0, each = count / words.count; i < count; i++) {
    Node *word = words.at[i / each];
    values[i] = each == 1 ? bitcast(b, word, stored)
                          : part_of(b, resize(b, word, TY_I32, false), i % each * ty_bytes(ty), stored);
    if (ty == TY_I1)
      values[i] = compare(b, CMP_NE, values[i], like(b, values[i], 0));
  }
}

Type type_of_words(Builder *b, Words words) {
  return words.count > 1 ? vector_type(b, words.ty, words.count) : (Type)words.ty;
}

Node *words_as_one(Builder *b, Words words) {
  return words.count > 1 ? make_vector(b, words.count, words.at) : words.at[0];
}

void split_into_words(Builder *b, Node *one, Words words) {
  for (int i = 0; i < words.count; i++)
    words.at[i] = words.count > 1 ? element_of(b, one, i, words.ty) : one;
}
