seeds:
  - name: parts
    data_tests:
      - parts_accepted:
          config:
            severity: warn
