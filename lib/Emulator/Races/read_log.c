#include "Emulator/Races/read_log.h"

void emu_clear_log(ReadLog *log) {
  log->count = 0;
  log->range = (ByteRange){UINT32_MAX, 0};
}

void emu_log_read(ReadLog *log, const LoggedRead *read) {
  log->range.first = read->range.first < log->range.first ? read->range.first : log->range.first;
  raise_to(&log->range.end, read->range.end);
  log->at[log->count++] = *read;
}

bool emu_log_overlaps(const ReadLog *log, ByteRange range) {
  if (!ranges_overlap(log->range, range))
    return false;
  for (size_t i = 0; i < log->count; i++)
    if (ranges_overlap(log->at[i].range, range))
      return true;
  return false;
}

static bool is_known_to_all(const Cluster *cluster, Moment moment) {
  for (const Warp *warp = cluster->warps; warp < cluster->warps + cluster->warp_count; warp++)
    if (warp->state != WARP_EXITED && warp->clock.done[moment.timeline] < moment.epoch)
      return false;
  return true;
}

void emu_drop_known_reads(ReadLog *log, const Cluster *cluster) {
  size_t count = log->count;
  emu_clear_log(log);
  for (size_t i = 0; i < count; i++)
    if (!is_known_to_all(cluster, log->at[i].moment))
      emu_log_read(log, &log->at[i]);
}
