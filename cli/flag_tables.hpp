// The flags that describe cases and kernels, in tables that serve both to declare and to read them.
#pragma once

#include <utility>

namespace kukri::cli {

struct Flag {
  const char* name;
  const char* value;
  const char* help;
};

inline constexpr Flag kProblemFlags[] = {
    {"--m", "LIST", "Rows of A and D (4096; 256 on the emulator). A LIST is like 64,128:512:128"},
    {"--n", "LIST", "Columns of B (4096; 256)"},
    {"--k", "LIST", "Columns of A and rows of B (4096; 256)"},
    {"--batch_count", "LIST", "Matrices in a batch (1)"},
    {"--A", "TYPE:ORDER,...", "Such as f16:column (bf16:row)"},
    {"--B", "TYPE:ORDER,...", "(A's type, column)"},
    {"--C", "TYPE:ORDER,...", "(as D)"},
    {"--D", "TYPE:ORDER,...", "(as --C if that is given, else row, and A's type; bf16 for FP8, s32 for integers)"},
    {"--alpha", "X,...", "Coefficient of A * B (1)"},
    {"--beta", "X,...", "Coefficient of C (0)"},
    {"--precision", "NAME,...", "full; tf32 or f32x3 for f32; f16_sums for f16; fast_sums for FP8 (full)"},
    {"--scales", "NAME,...", "none, tensor, row or block (tensor for FP8, else none)"},
    {"--epilogue", "NAME,...", "none, or bias, residual and an activation joined by _, such as bias_gelu (none)"},
    {"--groups", "LIST", "Cut the M rows at random places into groups that each have their own B (0: no groups)"},
    {"--weights", "NAME,...", "none, or int4 or int8 for a B of packed weights (none)"},
};

/// Each sets the field of a ConvDraft that has its name.
inline constexpr Flag kConvFlags[] = {
    {"--images", "LIST", "Images in the batch (32; 2 on the emulator)"},
    {"--channels", "LIST", "Channels of x, in all groups (128; 64)"},
    {"--size", "AXES,...", "Pixels of x. AXES is a number for all axes, a range of those, or like 56x48 (28; 10)"},
    {"--filters", "LIST", "Filters, which are the channels of y (as --channels)"},
    {"--filter_size", "AXES,...", "Taps of a filter (3)"},
    {"--stride", "AXES,...", "(1)"},
    {"--padding", "AXES,...", "Zeros ahead of each axis (half the filter, rounded down, times the dilation)"},
    {"--padding_after", "AXES,...", "Zeros after each axis (as --padding)"},
    {"--dilation", "AXES,...", "(1)"},
    {"--dtype", "TYPE,...", "Of the inputs: f16, bf16, f32, or tf32 or f32x3 for f32 with that precision (bf16)"},
    {"--layout", "NAME,...", "channels_last or channels_first, for all three tensors (channels_last)"},
};

/// GEMM's flags that convolutions take too, and the fields that they set.
inline constexpr std::pair<const char*, const char*> kSharedFlags[] = {
    {"--groups", "groups"}, {"--D", "output"}, {"--precision", "precision"}, {"--epilogue", "epilogue"}};

/// Each sets the field of a RoutineDraft that has its name.
inline constexpr Flag kRoutineFlags[] = {
    {"--rhs", "LIST", "Columns of B, or its rows on the right (as --n; 1 for the solves)"},
    {"--order", "NAME,...", "column or row, or rc or cr for A's order and then the output's (column)"},
    {"--side", "NAME,...", "Where the square matrix stands: left or right (left)"},
    {"--triangle", "NAME,...", "lower or upper (lower)"},
    {"--diagonal", "NAME,...", "stored or unit (stored)"},
};

/// The other flags that routines take, and the fields that they set.
inline constexpr std::pair<const char*, const char*> kBorrowedFlags[] = {
    {"--m", "m"},         {"--n", "n"},
    {"--k", "k"},         {"--batch_count", "batch"},
    {"--dtype", "dtype"}, {"--precision", "precision"},
    {"--D", "output"},    {"--alpha", "alpha"},
    {"--beta", "beta"}};

inline constexpr Flag kConfigFlags[] = {
    {"--cta_m", "LIST", "Config::tile.m"},
    {"--cta_n", "LIST", "Config::tile.n"},
    {"--cta_k", "LIST", "Config::tile.k"},
    {"--cluster_m", "LIST", "Config::cluster.m"},
    {"--cluster_n", "LIST", "Config::cluster.n"},
    {"--cluster_k", "LIST", "Config::cluster.k"},
    {"--stages", "LIST", "Config::stages; 0 means as many as fit"},
    {"--schedule", "NAME,...", "Config::schedule: cooperative or pingpong"},
    {"--slices", "LIST", "Config::slices; 0 means stream-K"},
};

}  // namespace kukri::cli
