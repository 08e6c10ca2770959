//! The `/v1/diagnoses` route, which takes files as a multipart form.

use axum::extract::multipart::{MultipartError, MultipartRejection};
use axum::extract::{Multipart, State};
use axum::http::StatusCode;
use axum::response::Response;
use blackboard::service::{DiagnosisRequest, Service};

use super::extract::{ApiError, IdempotencyKey};
use super::runs::build_accepted_response;
use crate::report::html::MAX_UPLOAD_MIB;

const MAX_FILE_COUNT: usize = 10_000;
/// The files, and the headers of each.
pub const MAX_FORM_BYTES: usize = (MAX_UPLOAD_MIB << 20) + MAX_FILE_COUNT * 400;

impl From<MultipartError> for ApiError {
    fn from(error: MultipartError) -> Self {
        match error.status() {
            StatusCode::PAYLOAD_TOO_LARGE => Self::new(
                413,
                format!(
                    "the files are over the limit of {MAX_UPLOAD_MIB} MiB\n  help: compress them, or send fewer"
                ),
            ),
            _ => Self::new(400, format!("invalid form: {}", error.body_text())),
        }
    }
}

pub async fn start_diagnosis(
    State(service): State<Service>,
    IdempotencyKey(key): IdempotencyKey,
    form: Result<Multipart, MultipartRejection>,
) -> Result<Response, ApiError> {
    let mut form = form.map_err(|_| ApiError::new(400, "the body must be multipart/form-data"))?;
    let mut request = DiagnosisRequest::default();
    while let Some(field) = form.next_field().await? {
        let setting = match field.name().unwrap_or("") {
            "file" if request.files.len() == MAX_FILE_COUNT => {
                return Err(ApiError::new(
                    413,
                    format!(
                        "there are over {MAX_FILE_COUNT} files\n  help: send them as one archive"
                    ),
                ));
            }
            "file" => {
                let name = field.file_name().map(str::to_owned).ok_or_else(|| {
                    ApiError::new(
                        400,
                        "the field `file` has no file name\n  help: with curl, write file=@PATH",
                    )
                })?;
                request.files.push((name, field.bytes().await?[..].into()));
                continue;
            }
            "team" => &mut request.team,
            "problem" => &mut request.problem,
            "onset" => &mut request.onset,
            name => {
                return Err(ApiError::new(
                    400,
                    format!(
                        "unknown form field {name:?}\n  help: use file, team, problem or onset"
                    ),
                ));
            }
        };
        *setting = Some(field.text().await?).filter(|text| !text.trim().is_empty());
    }
    Ok(build_accepted_response(service.diagnose(request, key.as_deref()).await?))
}
