# For docker-compose.yml.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [rules.yml]

scrape_configs:
  - job_name: shop-agent          # the rules take one job for one agent, however many replicas it has
    static_configs:
      - targets: ["failsoft:8701"]
