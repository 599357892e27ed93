# The pod sandbox and the workload, with no registry to pull either from.
FROM scratch
COPY busybox /
ENTRYPOINT ["/busybox", "sleep", "inf"]
