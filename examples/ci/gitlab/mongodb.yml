# A MongoDB store that laptops share.
# Save this as .gitlab-ci.yml, and add a nightly pipeline schedule for the default branch.
# Set the CI/CD variable SHORTLIST_SOURCE to the URL that pip installs shortlist from.
# Set SHORTLIST_READER to the store's address with a read-only login, and SHORTLIST_WRITER to the
# address with a login that can write. Mask both. Protect SHORTLIST_WRITER and the default branch:
# every pipeline can read an unprotected variable.
# Optional: set the masked, protected variable SHORTLIST_SECRET_KEY to 16 or more random characters.
# GitLab passes it to the jobs. In a job without it, tests that read secrets always run.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "schedule"
      variables:
        ALL: --all
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

default:
  image: python:3.15
  before_script:
    # If another user owns the checkout, git refuses it and shortlist stores no source text.
    - git config --global --add safe.directory "$CI_PROJECT_DIR"
    - pip install -e . "shortlist[mongo,html] @ $SHORTLIST_SOURCE"

record:
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    SHORTLIST_STORE: $SHORTLIST_WRITER
  script:
    - shortlist run $ALL
  after_script:
    - if [ -n "$ALL" ]; then shortlist store prune; fi

check:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    SHORTLIST_STORE: $SHORTLIST_READER
    GIT_DEPTH: "0" # The report needs the merge base.
  script:
    - mkdir -p .shortlist
    - shortlist run --read-only --junit .shortlist/junit.xml
  after_script:
    - shortlist report --read-only --since "$CI_MERGE_REQUEST_DIFF_BASE_SHA" -o .shortlist/report.html
  artifacts:
    when: always
    expose_as: shortlist report
    paths: [.shortlist/report.html]
    reports:
      junit: .shortlist/junit.xml
