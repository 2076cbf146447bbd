#include "ir/pass_rules.h"

namespace tilepipe {

const Rule kAdjacentStages{.name = "adjacent-stages",
                           .dialects = kToday,
                           .evidence = "P",
                           .statement = "A group with event ids that passes between two stages with others in between.",
                           .help = "pass the data on through each stage, or reorder the stages",
                           .example = R"(# in a pipeline
 shared = pl.make_tile_group(type=pl.TileType(shape=[16, 16], dtype=pl.DT_FP16, target_memory=pl.MemorySpace.Mat),
                             addrs=0, mutex_ids=[0, 1], fwd_ids=[0, 1], bwd_ids=[2, 3])
 for i in pl.range(n):
     with pl.section_vector():
         produce(shared, parts)
-    with pl.section_cube():
-        idle(i)
-    with pl.section_vector():
-        idle(i)
     with pl.section_cube():
         consume(shared, lefts))"};

const Rule kSlotsForPreload{
    .name = "slots-for-preload",
    .dialects = kToday,
    .evidence = "P",
    .statement =
        "In a loop with a `preload`, a group with event ids that has one slot and is written by the first, third or "
        "fifth stage, or that has fewer than `preload` slots and is written by another.",
    .help = "give it more slots, or lower `preload`",
    .example = R"(# in a pipeline
 shared = pl.make_tile_group(type=pl.TileType(shape=[16, 16], dtype=pl.DT_FP16, target_memory=pl.MemorySpace.Mat),
-                            addrs=0, mutex_ids=[0], fwd_ids=[0], bwd_ids=[1])
+                            addrs=0, mutex_ids=[0, 1], fwd_ids=[0], bwd_ids=[1])
 for i in pl.range(n):
     with pl.section_vector():
         produce(shared, parts)
     with pl.section_cube():
         consume(shared, lefts))"};

const Rule kPipelinesInOneLoop{.name = "pipelines-in-one-loop",
                               .dialects = kToday,
                               .evidence = "P",
                               .statement = "Two pipelined loops inside one outer loop.",
                               .help = "give each pipelined loop an outer loop of its own",
                               .example = R"(# in a pipeline
 for outer in pl.range(n):
     for i in pl.range(n):
         with pl.section_vector():
             idle(i)
         with pl.section_cube():
             idle(i)
+for outer in pl.range(n):
     for j in pl.range(n):
         with pl.section_vector():
             idle(j)
         with pl.section_cube():
             idle(j))"};

const Rule kReusedAlike{
    .name = "reused-bytes-alike",
    .dialects = kToday,
    .evidence = "P",
    .statement =
        "A group with event ids whose bytes its own two stages also use through more than one other group, or through "
        "one with other slots or mutex ids. If a third stage uses them, that is an error.",
    .help = "declare at most one other group there, with as many slots and the same `mutex_ids`, or use pl.reinterpret",
    .example = R"(# in a pipeline
 shared = pl.make_tile_group(type=pl.TileType(shape=[16, 16], dtype=pl.DT_FP16, target_memory=pl.MemorySpace.Mat),
                             addrs=0, mutex_ids=[0, 1], fwd_ids=[0, 1], bwd_ids=[2, 3])
 other = pl.make_tile_group(type=pl.TileType(shape=[16, 16], dtype=pl.DT_FP16, target_memory=pl.MemorySpace.Mat),
-                           addrs=0, mutex_ids=[4, 5])
+                           addrs=0, mutex_ids=[0, 1])
 @pl.pipeline.stage
 def consume_twice(shared, other, lefts):
     slot = shared.next()
     twin = other.next()
     left = lefts.current()
     pl.move(left, slot)
     pl.move(left, twin)
 for i in pl.range(n):
     with pl.section_vector():
         produce(shared, parts)
     with pl.section_cube():
         consume_twice(shared, other, lefts))"};

const Rule kFenceBeforeGridSync{
    .name = "fence-before-grid-sync",
    .enforcer = Enforcer::Chip,
    .dialects = kToday,
    .is_about_later_form = true,
    .evidence = "P",
    .statement =
        "A plain write that another block uses after the grid's `sync()`, with no `threadfence()` in between. The "
        "barrier does not make the data caches of the cores agree.",
    .help = "call pl.simt.threadfence() before the grid's sync(), or pass the value with atomics",
    .example = R"(# on the host
 @pl.jit(mode="simt", max_threads=1)
 def kernel(box: pl.Tensor[[1], pl.DT_INT32], out: pl.Tensor[[2], pl.DT_INT32]):
     grid = pl.simt.this_grid()
     if grid.block_rank() == 0:
         box[0] = 7
+        pl.simt.threadfence()
     grid.sync()
     out[grid.block_rank()] = box[0]
 kernel[2, 1](torch.zeros(1, dtype=torch.int32), torch.zeros(2, dtype=torch.int32)))"};

}  // namespace tilepipe
