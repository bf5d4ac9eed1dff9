// Reads of shared memory that have passed their checks, and have yet to enter its shadow.
//
// A read's record matters only to a later write that is not ordered after it. Mostly a barrier comes between
// them, and then the read can be forgotten without ever having cost a record for each lane. That does not
// hold for a write in the async proxy, which needs a fence as well. All those signal an mbarrier, so a module
// with mbarriers has no log.
#ifndef DOTPTX_EMULATOR_RACES_READ_LOG_H
#define DOTPTX_EMULATOR_RACES_READ_LOG_H

#include "Emulator/Machine/machine.h"

enum { LOGGED_READS = 128 };

typedef struct {
  uint32_t first, end;
} ByteRange;

// One instruction's weak reads.
typedef struct {
  Moment moment;
  uint32_t own_done; // How far the warp's clock knew its own timeline then.
  uint32_t pc, warp, bytes;
  uint32_t givers; // The lanes that have an address.
  bool is_by_all;  // Every lane reads every address, and not just its own.
  ByteRange range;
  uint32_t addresses[LANES];
} LoggedRead;

typedef struct ReadLog {
  ByteRange range;
  size_t count;
  LoggedRead at[LOGGED_READS]; // In the order in which they ran.
} ReadLog;

static inline bool ranges_overlap(ByteRange a, ByteRange b) { return a.first < b.end && b.first < a.end; }

void emu_clear_log(ReadLog *log);
void emu_log_read(ReadLog *log, const LoggedRead *read); // There must be room.
bool emu_log_overlaps(const ReadLog *log, ByteRange range);
// Drops the reads that every warp knows to be over, unless it has exited.
void emu_drop_known_reads(ReadLog *log, const Cluster *cluster);

#endif
