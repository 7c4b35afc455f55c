// Holds the stream while the host queues launches behind it, so that they run back to back.
// words[0] is set by the host to open the gate; words[1] tells the host that it came too late.
KERNEL(64) gate(u32* words, u64 limit_ns) {
  u64 start_ns = wall_clock_ns();
  // The count ends the loop even if the clock were to stand still.
  for (u32 polls = 0; polls < (1u << 22) && wall_clock_ns() - start_ns < limit_ns; ++polls) {
    if (load_from_host(&words[0])) return;
    pause_briefly();
  }
  store_to_host(&words[1], 1);
}

KERNEL(64) flush_instruction_cache(u32 unused) { invalidate_instruction_cache(); }
