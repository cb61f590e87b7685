// What a block, warpgroup or warp does to a tile.
#pragma once

#include <kukri/tile/cluster_reduction.hpp>
#include <kukri/tile/complex_mma.hpp>
#include <kukri/tile/core_mma.hpp>
#include <kukri/tile/fma_mma.hpp>
#include <kukri/tile/gather_loader.hpp>
#include <kukri/tile/k_mask.hpp>
#include <kukri/tile/operand_tile.hpp>
#include <kukri/tile/packed_loader.hpp>
#include <kukri/tile/predicated_loader.hpp>
#include <kukri/tile/promoting_mma.hpp>
#include <kukri/tile/quad.hpp>
#include <kukri/tile/ring.hpp>
#include <kukri/tile/row_reduce.hpp>
#include <kukri/tile/scale_loader.hpp>
#include <kukri/tile/split_mma.hpp>
#include <kukri/tile/tma_loader.hpp>
#include <kukri/tile/volta_mma.hpp>
#include <kukri/tile/warp_mma.hpp>
#include <kukri/tile/warp_operands.hpp>
#include <kukri/tile/warpgroup.hpp>
#include <kukri/tile/warpgroup_mma.hpp>
#include <kukri/tile/wgmma/mixed_input_mma.hpp>
#include <kukri/tile/wgmma/synchronous_mma.hpp>

#ifndef __CUDACC_RTC__
#include <kukri/tile/sources.hpp>
#endif
