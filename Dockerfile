# The same image as `cargo xtask dist` makes.

FROM rust:1.100 AS binary
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY crates crates
COPY xtask xtask
RUN cargo rustc --locked --release --package=ballast --bin=ballast -- -Ctarget-feature=+crt-static

FROM maven:3.10-eclipse-temurin-25 AS jars
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
WORKDIR /src
COPY crates/agent/shim/ .
RUN mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy \
        -Dartifact=org.jolokia:jolokia-jvm:1.7.2 -Dmdep.stripVersion -DoutputDirectory=. \
    && echo "65d5645b07f7bdc22c7a1dbf060b5345b564674cc263d14f75ade2dabe80f1f2  jolokia-jvm.jar" | sha256sum --check \
    && install -D --mode=644 jolokia-jvm.jar /jars/jolokia.jar \
    && javac --release=8 -d classes Metrics.java Shim.java ShimMBean.java \
    && jar --create --date=2000-01-01T00:00:00Z --manifest=MANIFEST.MF --file /jars/shim.jar -C classes .

FROM scratch
COPY --from=binary /src/target/release/ballast /ballast
COPY --from=jars /jars/ /usr/share/ballast/
USER 65532:65532
ENTRYPOINT ["/ballast"]
