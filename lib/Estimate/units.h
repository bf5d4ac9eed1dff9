// The units that warps queue for during a replay: those of the SMs of one cluster, and their share of L2 and
// DRAM. Requests come in the order of their times, so a unit is little more than the time at which it is next
// free.
#ifndef DOTPTX_ESTIMATE_UNITS_H
#define DOTPTX_ESTIMATE_UNITS_H

#include "Estimate/estimate.h"

enum { CALENDAR_SLOTS = 1024 };

// Shared memory also serves work that was started earlier and has not begun, so it needs a calendar.
typedef struct {
  int64_t slots[CALENDAR_SLOTS]; // The slot of time that each entry holds,
  float used[CALENDAR_SLOTS];    // and how many of its cycles are taken.
} Calendar;

typedef struct {
  double free[PARTITIONS][PARTITION_UNITS];
  Calendar shared;
  double tensor_free[PARTITIONS]; // For asynchronous MMAs.
  double inward_free, outward_free, bulk_free;
} Sm;

typedef struct {
  double free, cycles_a_byte;
  double load, load_time; // How busy it has lately been, from 0 to 1.
} Channel;

typedef struct {
  const Model *model;
  Sm *sms;
  Channel l2, dram;
  double latency_scale; // Latencies beyond the SM do not follow its clock.
} Units;

typedef struct {
  double start, end;
} Interval;

Units units_new(Arena *arena, const Model *model, Scenario scenario);
// Each returns when the warp can go on, or when the work is done.
double units_work(Units *units, Sm *sm, unsigned partition, double now, const Step *step);
Interval units_wgmma(Sm *sm, unsigned partition, double now, const Cost *cost);
Interval units_tensor_work(Sm *sm, double now, const Cost *cost);
double units_read(Units *units, Sm *sm, double now, const Transfer *transfer);
// The interval runs from when the warp can go on to when L2 has the data.
Interval units_write(Units *units, Sm *sm, double now, const Transfer *transfer);
double units_bulk_load(Units *units, uint32_t issuer, uint32_t ranks, double now, uint32_t op);
double units_bulk_store(Units *units, Sm *sm, double now, uint32_t op);

#endif
