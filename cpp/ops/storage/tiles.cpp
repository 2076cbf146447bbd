// Places tiles and tile groups, picks tiles from groups, and sets valid shapes.
#include <algorithm>

#include "ir/builder.h"
#include "ir/geometry.h"
#include "machine/exec.h"
#include "ops/storage/tile_rules.h"

namespace tilepipe {
namespace {

using namespace param;

constexpr int64_t kMaxDepth = 1024;

void declare_tile(Call& call, const TileType& type, int64_t address, uint32_t mutexes, int slot) {
  const SpaceInfo& info = info_of(type.space);
  const int64_t extent = tile_extent(type);
  if (address < 0 || address > info.size - extent) {
    call.fail(Code::OutOfBounds,
              cat("places ", extent, " bytes at address ", address, ", but ", info.hardware_name, " has ", info.size));
  }
  if (address % info.alignment != 0) {
    call.fail(Code::Misaligned, cat("needs an address in ", info.hardware_name, " that is a multiple of ",
                                    info.alignment, ", not ", hex(address)));
  }
  if (address + extent > info.usable) {
    call.builder.remark(Severity::Warning, Code::OutOfBounds,
                        cat("the tile at ", hex(address), " reaches past byte ", info.usable, " of ",
                            info.hardware_name, ", where the compiler keeps data of its own"));
  }
  call.declare({.type = Type::of_tile(type), .address = address, .mutexes = mutexes, .slot = slot});
}

// Fills the site's descriptors from its declarations.
void run_make(Exec& exec) {
  const Op& op = exec.op();
  const int32_t first = exec.site.descriptor;
  for (int i = 0; i < op.declaration_count; ++i) {
    const Declaration& tile = exec.module().declarations[op.declaration + i];
    const Shape2 valid = tile.type.tile.valid;
    // The cursor starts on the last slot, so that the first next() gives slot 0.
    exec.values.tiles[first + i] = {.address = tile.address,
                                    .valid = valid,
                                    .packed = valid,
                                    .extents = tile.type.tile.valid_extents,
                                    .mutexes = tile.mutexes,
                                    .declaration = op.declaration + i,
                                    .depth = op.declaration_count,
                                    .cursor = op.declaration_count - 1};
  }
  exec.set_result(op.results[0]->type.kind == Kind::Group ? group_slot(first, first) : first);
}

void verify_make_tile(Call& call) {
  enum : uint8_t { kType, kAddress, kSize };
  call.require_range(kSize, 1, info_of(call.tile(kType).space).size, Code::OutOfBounds);
  declare_tile(call, call.tile(kType), *call[kAddress].known_integer(), 0, -1);
  call.returns(Type::of_tile(call.tile(kType)));
}

enum : uint8_t { kType, kAddresses, kMutexes, kDepth, kForwardIds, kBackwardIds };

// One slot's ids: an integer or a list of them.
uint32_t read_mutexes(const Call& call, const Operand& ids) {
  uint32_t mutexes = 0;
  for_each_leaf(ids, [&](const Operand& leaf) {
    const int64_t id = leaf.is_integer() ? *leaf.known_integer() : -1;
    if (id < 0 || id >= kMutexIds)
      call.fail(Code::SyncProtocol, cat("needs mutex ids from 0 to ", kMutexIds - 1, ", not ", leaf.describe()));
    if ((mutexes >> id & 1) != 0) call.fail(Code::SyncProtocol, cat("has mutex id ", id, " twice for one tile"));
    mutexes |= 1U << id;
  });
  if (mutexes == 0) call.fail(Code::InvalidArgument, "has a tile with an empty list of mutex ids");
  return mutexes;
}

int64_t read_depth(const Call& call) {
  if (call[kMutexes].tag() == Operand::Tag::String) {
    if (call[kMutexes].string() != "auto")
      call.fail(Code::InvalidArgument,
                cat("needs `mutex_ids` to be a list or \"auto\", not ", call[kMutexes].describe()));
    if (!call.builder.module().auto_mutex)
      call.fail(Code::InvalidArgument, "needs auto_mutex=True to choose mutex ids");
  }
  const int64_t listed = std::ssize(call[kMutexes].items());
  if (listed == 0 && call[kDepth].is_none())
    call.fail(Code::InvalidArgument, "needs `depth` when it lists no `mutex_ids`");
  const int64_t depth = call[kDepth].known_integer().value_or(listed);
  if (depth < 1 || depth > kMaxDepth)
    call.fail(Code::InvalidArgument, cat("needs from 1 to ", kMaxDepth, " tiles, not ", depth));
  if (listed > 0) call.require_length(kMutexes, depth);
  return depth;
}

void verify_make_group(Call& call) {
  const TileType& type = call.tile(kType);
  const int64_t depth = read_depth(call);
  for (const int events : {kForwardIds, kBackwardIds}) {
    for (const int64_t id : call.constants(events)) {
      if (id < 0 || id >= kCrossCoreIds)
        call.fail(Code::SyncProtocol, cat("needs event ids from 0 to ", kCrossCoreIds - 1, ", not ", id));
    }
  }
  const bool listed = call[kAddresses].is_list();
  if (listed) call.require_length(kAddresses, depth);
  // Upstream spaces the slots as if a 4-bit element took a byte, and the addresses of MX scales rely on that.
  const int64_t spacing = type.shape.rows * type.shape.cols * bytes_of(type.dtype);
  for (int slot = 0; slot < depth; ++slot) {
    const int64_t address =
        listed ? call.constants(kAddresses)[slot] : *call[kAddresses].known_integer() + slot * spacing;
    const std::vector<Operand>& ids = call[kMutexes].items();
    declare_tile(call, type, address, ids.empty() ? 0 : read_mutexes(call, ids[slot]), slot);
    Declaration& tile = call.builder.module().declarations.back();
    tile.has_event_ids = !call[kForwardIds].items().empty() || !call[kBackwardIds].items().empty();
    tile.shares_backward_id = depth > 1 && call[kBackwardIds].items().size() == 1;
  }
  call.returns(Type::group(type, depth));
}

enum class Pick : uint8_t { Current, Next, Previous, Index };

template <Pick pick>
const Instruction* pick_tile(Frame& frame, const Instruction* instruction) {
  const Slot group = frame.slots[instruction->slot[1]];
  if (group == 0)
    halt_at(frame, instruction, Code::UndefinedName, "this tile group has not been assigned on the path that led here");
  TileValue& owner = frame.tiles[cursor_owner_of(group)];
  if constexpr (pick == Pick::Next) owner.cursor = owner.cursor + 1 == owner.depth ? 0 : owner.cursor + 1;
  int64_t index = owner.cursor;
  if constexpr (pick == Pick::Previous) index = (index == 0 ? owner.depth : index) - 1;
  if constexpr (pick == Pick::Index) {
    index = static_cast<int64_t>(frame.slots[instruction->slot[2]]);
    if (index < 0 || index >= owner.depth)
      halt_at(frame, instruction, Code::OutOfBounds,
              cat("index ", index, " is outside a group of ", owner.depth, " tiles"));
  }
  frame.slots[instruction->slot[0]] = first_tile_of(group) + index;
  return instruction + 1;
}

void verify_pick(Call& call) {
  const int64_t depth = call[0].type().shape[0];
  if (call.op.args.size() > 1 && depth != kDynamic) call.require_range(1, 0, depth - 1, Code::OutOfBounds);
  call.returns(Type::of_tile(call.tile(0)));
}

template <Pick pick>
OpDef pick_record(std::string_view name, std::string_view doc) {
  OpDef def{.name = name,
            .doc = doc,
            .params = {group("group")},
            .traits = Trait::Convolves,
            .verify = verify_pick,
            .decode = always<pick_tile<pick>>};
  if (pick == Pick::Index) def.params.push_back(integer("index"));
  return def;
}

bool lies_within(Shape2 valid, Shape2 room) {
  return valid.rows >= 0 && valid.cols >= 0 && valid.rows <= room.rows && valid.cols <= room.cols;
}

void verify_set_valid(Call& call) {
  call.require_length(1, 2);
  const Shape2 known{call[1].items()[0].known_integer().value_or(0), call[1].items()[1].known_integer().value_or(0)};
  if (!lies_within(known, call.tile(0).shape)) {
    call.fail(Code::OutOfBounds,
              cat("needs extents from 0 to those of ", call.name(0), ", which is ", call.tile(0).shape.text()));
  }
}

void run_set_valid(Exec& exec) {
  TileValue* tiles = &exec.tile(0);
  const Shape2 shape = exec[0].tile().shape;
  const Shape2 room{shape.rows - tiles->first_row, shape.cols - tiles->first_col};
  Shape2 valid{exec.integer(1, 0), exec.integer(1, 1)};
  if (!lies_within(valid, room)) {
    exec.report(
        Severity::Error, Code::OutOfBounds,
        cat("the valid shape ", valid.text(), " does not lie within ", exec.name(0), ", which is ", room.text()));
    valid = {std::clamp<int64_t>(valid.rows, 0, room.rows), std::clamp<int64_t>(valid.cols, 0, room.cols)};
  }
  const int count = exec[0].is(Kind::Group) ? tiles->depth : 1;
  for (int i = 0; i < count; ++i) {
    tiles[i].valid = valid;
    if (!tiles[i].is_slice()) tiles[i].packed = valid;
  }
}

std::optional<Operand> set_valid_extents(Call& call) {
  if (!call[0].is_convolution_tile()) return std::nullopt;
  return call.builder.call("ir.set_validshape", call.op.args);
}

Operand shape_of_tile(Call& call) {
  const TileType& type = call.tile(0);
  const std::vector<int64_t> shape =
      type.is_for_convolution() ? type.extents.list() : std::vector{type.shape.rows, type.shape.cols};
  return std::vector<Operand>(shape.begin(), shape.end());
}

const Family family([](Registry& registry) {
  registry.add({.name = "make_tile",
                .doc = "Places a tile at an address of its memory.",
                .params = {Param{"tile_type", Kind::TileType}.by_position(), integer("addr").constant().keyword(),
                           integer("size").constant().keyword().optional().only_in(kAugust)},
                .verify = verify_make_tile,
                .run = run_make,
                .rules = make_tile_rules()});
  registry.add({.name = "make_tile_group",
                .doc = "Places tiles of one type that are used in turn, each with its mutex ids.",
                .params = {Param{"type", Kind::TileType}.keyword(),
                           integer("addrs").or_else(Kind::Integers).constant().keyword(),
                           Param{"mutex_ids", Kind::List}.or_else(Kind::String).constant().keyword().optional(),
                           integer("depth").constant().keyword().optional(), integers("fwd_ids").keyword().optional(),
                           integers("bwd_ids").keyword().optional()},
                .verify = verify_make_group,
                .run = run_make,
                .rules = make_group_rules()});
  registry.add(pick_record<Pick::Current>("group.current", "The tile at the cursor."));
  registry.add(pick_record<Pick::Next>("group.next", "Advances the cursor and gives its tile."));
  registry.add(pick_record<Pick::Previous>("group.previous", "The tile before the cursor."));
  registry.add(pick_record<Pick::Index>("group.getitem", "The tile at an index, whatever the cursor is."));
  registry.add({.name = "set_validshape",
                .doc = "Sets the part of a tile, or of each tile in a group, that later operations use.",
                .params = {tile("tile").or_else(Kind::Group).by_position(), integers("shape")},
                .traits = Trait::Reshapes,
                .delegate = set_valid_extents,
                .verify = verify_set_valid,
                .run = run_set_valid,
                .rules = set_valid_shape_rules()});
  registry.add({.name = "tile.shape",
                .doc = "Its extents.",
                .params = {tile("tile")},
                .traits = Trait::Convolves,
                .is_property = true,
                .expand = shape_of_tile});
});

}  // namespace
}  // namespace tilepipe
