// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The checks and the installers of the patches of libucp. module/patches.cc
// says what each is for. A check changes nothing in UCX, and throws the reason
// for which its patch cannot be used.

namespace rocm_dmabuf::uct::ucp {

void check_atomic_handler();
void replace_atomic_handler();

void check_atomic_protocols();
void wrap_atomic_protocols();

void check_queries();
void redirect_queries();

void check_key_unpacking();
void redirect_key_unpacking();

/// Two patches share the one redirection.
void check_key_hiding();
void check_rendezvous_keys();
void redirect_key_packing();

void check_iov_start();
void redirect_iov_start();

void check_estimates();
void redirect_estimates();

void check_lane_ratings();
void redirect_lane_ratings();

} // namespace rocm_dmabuf::uct::ucp
