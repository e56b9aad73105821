# A SQLite store in GitLab's cache.
# Save this as .gitlab-ci.yml, and add a nightly pipeline schedule for the default branch.
# Set the CI/CD variable SHORTLIST_SOURCE to the URL that pip installs shortlist from.
# Protect the default branch, and keep the setting "Use separate caches for protected branches" on.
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
    - pip install -e . "shortlist[html] @ $SHORTLIST_SOURCE"

# The cache is protected. If it were not, any pipeline could overwrite the default branch's records.
.cache: &cache
  key: shortlist
  paths: [.shortlist/store.db]

# Merge requests cannot read that cache. They download the artifact of the default branch's latest
# successful pipeline, which they cannot replace.
.download: &download |
  url="$CI_API_V4_URL/projects/$CI_PROJECT_ID/jobs/artifacts/$CI_DEFAULT_BRANCH/download"
  if curl --fail --silent --show-error --location --create-dirs --output .shortlist/records.zip \
      "$url?job=record&job_token=$CI_JOB_TOKEN"; then
    python -m zipfile --extract .shortlist/records.zip .
  else
    echo "The default branch's records could not be downloaded, so every test runs."
  fi

record:
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  cache:
    <<: *cache
    when: always # After a failed run too, so that only its failures run again.
  script:
    - shortlist run $ALL
  artifacts:
    paths: [.shortlist/store.db]

check:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0" # The report needs the merge base.
  script:
    - *download
    - shortlist run --junit .shortlist/junit.xml
  after_script:
    - shortlist report --since "$CI_MERGE_REQUEST_DIFF_BASE_SHA" -o .shortlist/report.html
  artifacts:
    when: always
    expose_as: shortlist report
    paths: [.shortlist/report.html]
    reports:
      junit: .shortlist/junit.xml
