repo:
  namespace: ucx_rocm_dmabuf
  api: v2.0
