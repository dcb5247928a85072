# SPDX-License-Identifier: BSD-3-Clause
# Lists the entries of ROCr's API table, as hsa_api_trace.h declares them.
/^struct CoreApiTable/ { table = "core_" }
/^struct AmdExtTable/ { table = "amd_ext_" }
/^}/ { table = "" }
table != "" && match($0, /hsa_[a-z0-9_]*_fn;/) {
    name = substr($0, RSTART, RLENGTH - length("_fn;"))
    printf "ROCR_FUNCTION(%s, %s_fn, \"%s\")\n", table, name, name
}
