lockstep_add_module(
  dist
  USES nn
  SOURCES bucket.cpp comm_hook.cpp ddp.cpp init.cpp metrics.cpp process_group.cpp reducer.cpp
          replicas.cpp slow_link.cpp sync_batch_norm.cpp tree.cpp used_parameters.cpp
          validation.cpp virtual_ranks.cpp
          bf16_hook.cpp power_sgd.cpp zero_redundancy_optimizer.cpp
          trace/chrome_format.cpp trace/gather.cpp trace/tracer.cpp
          connect.cpp split.cpp
          transport/all_reduce_plan.cpp transport/copy_plans.cpp transport/plan.cpp
          transport/topology.cpp transport/traffic.cpp transport/gloo_pairs.cpp
          gpu/placement.cpp gpu/staged_group.cpp
          rendezvous/file_store.cpp rendezvous/join.cpp rendezvous/launcher.cpp
          rendezvous/settings.cpp rendezvous/store.cpp
          rendezvous/socket.cpp rendezvous/store_protocol.cpp rendezvous/store_server.cpp
          rendezvous/tcp_store.cpp rendezvous/token.cpp
          transport/collectives.cpp transport/gloo_transport.cpp transport/transport_group.cpp
          transport/shared_queue.cpp transport/shared_region.cpp transport/shared_transport.cpp
          transport/shared_all_reduce.cpp transport/tree_reduce.cpp
          heartbeat/diagnosis.cpp heartbeat/heartbeat.cpp heartbeat/links.cpp heartbeat/monitor.cpp
  LIBRARIES OpenSSL::Crypto Threads::Threads)

if(LOCKSTEP_HAS_OWN_GLOO)
  # Inside the module's archive, so that an installed Lockstep needs no Gloo.
  target_sources(lockstep_dist PRIVATE $<TARGET_OBJECTS:lockstep_gloo>)
  target_link_libraries(lockstep_dist PRIVATE $<BUILD_INTERFACE:lockstep_gloo>)
else()
  target_link_libraries(lockstep_dist PRIVATE lockstep::vendor_gloo)
endif()

if(LOCKSTEP_HAS_CUDA)
  target_sources(lockstep_dist PRIVATE src/nccl/communicator.cpp src/nccl/event_counter.cpp
                                       src/nccl/nccl_group.cpp)
  target_link_libraries(lockstep_dist PRIVATE $<BUILD_INTERFACE:lockstep_cuda_headers>)
else()
  target_sources(lockstep_dist PRIVATE src/nccl/absent.cpp)
endif()
