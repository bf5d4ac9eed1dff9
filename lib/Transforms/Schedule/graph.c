#include "Transforms/Schedule/graph.h"

enum { USUAL_TRIPS = 48, USUAL_OUTER_TRIPS = 8, NO_TASK = -1 };

static double expected_trips(Compile *c, Op loop) {
  return (double)known_trips(loop,
                             ops_of_kind(c->arena, loop, OP_FOR).count ? USUAL_OUTER_TRIPS : USUAL_TRIPS);
}

// The tasks that use one buffer, as far as they have been added.
typedef struct {
  int first, last, last_writer;
} Users;

typedef struct {
  Compile *c;
  Graphs *graphs;
  Graph *graph;
  Map numbers; // From an op to its task.
  Map users;   // From a buffer.
  ValueList buffers;
} Builder;

static int task_of(const Builder *b, Op op) {
  const int *number = is_null(op) ? NULL : map_get(&b->numbers, op.ptr);
  return number ? *number : NO_TASK;
}

static void add_edge(Builder *b, Numbers *edges, int task) {
  if (task != NO_TASK)
    PUSH(b->c->arena, *edges, task);
}

static bool is_asynchronous_mma(Op op) { return completion_of(op) != DONE_AT_ISSUE; }

// MMAs end in the order in which they begin, so one need not wait for another that has the same accumulator.
static bool are_in_one_queue(const Builder *b, int earlier, Op op) {
  return earlier != NO_TASK && is_asynchronous_mma(op) && is_asynchronous_mma(b->graph->tasks.at[earlier].op);
}

static void use_buffer(Builder *b, int number, Value buffer, bool writes) {
  Users *users = map_get(&b->users, buffer.ptr);
  if (!users) {
    users = arena_copy(b->c->arena, &(Users){number, NO_TASK, NO_TASK}, sizeof(Users));
    map_set(&b->users, buffer.ptr, users);
    PUSH(b->c->arena, b->buffers, buffer);
  }
  Task *task = &b->graph->tasks.at[number];
  int earlier = writes ? users->last : users->last_writer;
  if (earlier != number && !are_in_one_queue(b, earlier, task->op))
    add_edge(b, &task->needs, earlier);
  if (!writes && users->last_writer != NO_TASK && users->last_writer != number)
    add_edge(b, &b->graph->tasks.at[users->last_writer].readers, number);
  users->last = number;
  if (writes)
    users->last_writer = number;
}

static void use_operands(Builder *b, int number, Op user) {
  for (int i = 0; i < operand_count(user); i++) {
    Value value = operand(user, i);
    Task *task = &b->graph->tasks.at[number];
    if (is_in_memory(value) && kind_of(user) != OP_VIEW) {
      bool writes =
          kind_of(user) == OP_MMA ? input_at(user, i) == IN_ACC : overwrites(user, buffer_of(value));
      use_buffer(b, number, buffer_of(value), writes);
    } else if (!are_in_one_queue(b, task_of(b, definer(value)), user)) {
      add_edge(b, &task->needs, task_of(b, definer(value)));
    }
  }
}

static Graph *add_graph(Compile *c, Graphs *graphs, Op loop);

static void add_task(Builder *b, Op op, double share) {
  Task task = {.op = op, .cost = cost_of(b->c, b->graphs->card, op)};
  for (Unit unit = 0; unit < UNIT_KINDS; unit++)
    task.cost.busy[unit] *= share;
  task.cost.latency *= share;
  if (kind_of(op) == OP_FOR)
    task.inner = add_graph(b->c, b->graphs, op);
  task.may_lag = is_asynchronous_mma(op) && kind_of(parent_of(op)) == OP_FOR &&
                 is_on(b->c, SWITCH_OVERLAP_MMA) && !why_not_overlapped(parent_of(op), op).cause;
  b->graph->has_wgmma |= completion_of(op) == DONE_AT_GROUP_WAIT;
  int number = (int)b->graph->tasks.count;
  PUSH(b->c->arena, b->graph->tasks, task);
  use_operands(b, number, op);
  if (task.inner)
    FOR_EACH_OF_KIND (mma, b->c, op, OP_MMA)
      if (is_in_memory(get_acc(mma)))
        use_buffer(b, number, buffer_of(get_acc(mma)), true);
  map_set(&b->numbers, op.ptr, arena_copy(b->c->arena, &number, sizeof number));
}

// A branch is taken half of the time, unless it holds a loop: then it is likely to be only a guard.
static void add_tasks(Builder *b, MlirBlock block, double share) {
  FOR_EACH_OP (op, block) {
    bool stands_in_line = kind_of(op) == OP_IF || kind_of(op) == OP_WHILE;
    bool is_uncertain = kind_of(op) == OP_IF && !ops_of_kind(b->c->arena, op, OP_FOR).count;
    for (int region = 0; stands_in_line && region < region_count(op); region++)
      add_tasks(b, region_of(op, region), is_uncertain ? share / 2 : share);
    if (!is_terminator(op) && kind_of(op) != OP_CONSTANT)
      add_task(b, op, share);
  }
}

static void add_edges_across_trips(Builder *b) {
  Op loop = b->graph->loop;
  for (int i = 0; i < carried_count(loop); i++) {
    int source = task_of(b, definer(carried_next(loop, i)));
    FOR_EACH_USE (use, carried_argument(loop, i)) {
      int user = task_of(b, user_of(use));
      if (user != NO_TASK && !are_in_one_queue(b, source, user_of(use)))
        add_edge(b, &b->graph->tasks.at[user].needs_of_last_trip, source);
    }
  }
  FOR_EACH (buffer, b->buffers) {
    const Users *users = map_get(&b->users, buffer.ptr);
    Task *first = &b->graph->tasks.at[users->first];
    if (users->last_writer != NO_TASK && !is_load_into_buffer(first->op) &&
        !are_in_one_queue(b, users->last, first->op))
      add_edge(b, &first->needs_of_last_trip, users->last);
  }
}

static Graph *add_graph(Compile *c, Graphs *graphs, Op loop) {
  Graph *graph = NEW(c->arena, Graph, 1);
  *graph = (Graph){.loop = loop, .number = (int)graphs->all.count, .trips = 1};
  PUSH(c->arena, graphs->all, graph);
  Builder b = {c, graphs, graph, .numbers.arena = c->arena, .users.arena = c->arena};
  add_tasks(&b, body_of(loop), 1);
  if (kind_of(loop) != OP_FOR)
    return graph;
  add_edges_across_trips(&b);
  graph->trips = expected_trips(c, loop);
  if (stages_asked(loop, (int)c->options.num_stages) > 1)
    FOR_EACH_OP (op, body_of(loop))
      if (is_load_into_buffer(op) && !why_not_ahead(c, loop, op).cause)
        PUSH(c->arena, graph->loads, op);
  for (size_t i = (size_t)graph->number + 1; i < graphs->all.count; i++)
    graph->is_outer |= graphs->all.at[i]->loads.count && !has_attr(loop, HINT_NUM_STAGES);
  graph->spared_slots = spared_slots(c, loop, graph->loads);
  return graph;
}

// A loader does either TMA loads or copies, since only copies keep all of its warps in step.
static OpKind kind_for_loader(const Graphs *graphs) {
  FOR_EACH (graph, graphs->all)
    FOR_EACH (load, graph->loads)
      if (kind_of(load) == OP_TMA_LOAD)
        return OP_TMA_LOAD;
  return OP_COPY;
}

// What other roles could do for the loop.
static void find_openings(Compile *c, Graph *graph, OpKind kind) {
  FOR_EACH (load, graph->loads)
    if (kind_of(load) == kind)
      PUSH(c->arena, graph->for_loader, load);
  if (!graph->for_loader.count)
    return;
  graph->sums = sums_of(c, graph->loop, graph->for_loader);
  if (!graph->sums.count && ops_of_kind(c->arena, graph->loop, OP_MMA).count > 1)
    graph->late = late_mma_of(c, graph->loop, graph->for_loader);
}

Graphs build_graphs(Compile *c, Op func) {
  const Card *card = card_of_target(c->options.target);
  Graphs graphs = {.card = card ? card : &cards[card_count - 1], .func = func};
  add_graph(c, &graphs, func);
  OpKind kind = kind_for_loader(&graphs);
  if (target_has(c->options.target, FEAT_TRADE_REGISTERS))
    FOR_EACH (graph, graphs.all)
      find_openings(c, graph, kind);
  return graphs;
}
